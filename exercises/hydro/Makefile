ARCH = {{other_arch}}

FC = mpif90
HIPCC = hipcc
FFLAGS = -g -O2
HIPFLAGS = -g -O2 --offload-arch=$(ARCH)
ROCM_PATH ?= /opt/rocm
LDLIBS = -L$(ROCM_PATH)/lib -lamdhip64 -lstdc++

OBJECTS = deck.o gpu.o mesh.o halo.o hydro.o device.o lagrange.o remap.o pack.o

hydro: $(OBJECTS)
	$(FC) $(OBJECTS) -o $@ $(LDLIBS)

%.o: %.f90
	$(FC) $(FFLAGS) -c $<

%.o: %.hip block.h
	$(HIPCC) $(HIPFLAGS) -c $<

gpu.o: deck.o
mesh.o: gpu.o
halo.o: mesh.o
hydro.o: halo.o

clean:
	rm -f hydro *.o *.mod

.PHONY: clean
