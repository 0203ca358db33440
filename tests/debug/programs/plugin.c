// Built twice: as a program, and as the library that it loads. Only the library's copy is called.
#include <dlfcn.h>

int triple(int x) { return 3 * x; }

int main(void) {
  int (*loaded)(int) = (int (*)(int))dlsym(dlopen("./plugin.so", RTLD_NOW), "triple");
  return loaded(4) + loaded(5) - 27;
}
