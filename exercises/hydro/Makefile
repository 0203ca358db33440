ARCH = {{other_arch}}

FC = mpif90
HIPCC = hipcc
FFLAGS = -g -O2
HIPFLAGS = -g -O2 --offload-arch=$(ARCH)
ROCM_PATH ?= /opt/rocm
LDLIBS = -L$(ROCM_PATH)/lib -lamdhip64 -lstdc++

OBJECTS = $(addprefix build/,deck.o gpu.o mesh.o halo.o hydro.o device.o lagrange.o remap.o pack.o)

hydro: $(OBJECTS)
	$(FC) $(OBJECTS) -o $@ $(LDLIBS)

build/%.o: %.f90 | build
	$(FC) $(FFLAGS) -J build -c $< -o $@

build/%.o: %.hip block.h | build
	$(HIPCC) $(HIPFLAGS) -c $< -o $@

build:
	mkdir -p $@

build/gpu.o: build/deck.o
build/mesh.o: build/gpu.o
build/halo.o: build/mesh.o
build/hydro.o: build/halo.o

clean:
	rm -rf hydro build

.PHONY: clean
