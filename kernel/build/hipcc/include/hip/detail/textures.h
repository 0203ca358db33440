/* Only the types of textures, which libraries name in templates. A use of one is refused. */
#pragma once

typedef struct ihipTexture *hipTextureObject_t;
enum hipResourceType { hipResourceTypeLinear = 2 };
enum hipTextureReadMode { hipReadModeElementType };

struct hipChannelFormatDesc {
  int x, y, z, w, f;
};
struct hipTextureDesc {
  hipTextureReadMode readMode;
};
struct hipResourceDesc {
  hipResourceType resType;
  struct {
    struct {
      void *devPtr;
      hipChannelFormatDesc desc;
      size_t sizeInBytes;
    } linear;
  } res;
};

template <class T> hipChannelFormatDesc hipCreateChannelDesc() {
  static_assert(sizeof(T) == 0, "the virtual GPU does not support textures");
}
template <class T> __device__ T tex1Dfetch(hipTextureObject_t, int) {
  static_assert(sizeof(T) == 0, "the virtual GPU does not support textures");
}
template <class T> __device__ void tex1Dfetch(T *, hipTextureObject_t, int) {
  static_assert(sizeof(T) == 0, "the virtual GPU does not support textures");
}
