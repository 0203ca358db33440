# The whole toolchain, for a machine where you are not root: conda env create --file environment.yml
name: haloscope
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=19 # The virtual GPU's front end.
  - llvm-openmp
  - gcc=14
  - gxx=14
  - gfortran=14
  - binutils
  - openmpi
  - gdb
  - make
  - cmake
  - jupyterlab
  - pip
