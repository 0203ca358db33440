ARCH = gfx942

app: main.o kernel.o helper.o
	g++ $^ -L"$(ROCM_PATH)/lib" -lamdhip64 -o $@

main.o: main.cpp
	g++ $(shell hipconfig --cpp_config) -c $<

%.o: %.hip
	hipcc -O3 -G -fgpu-rdc --offload-arch=$(ARCH) -MMD -c $<
