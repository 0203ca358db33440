// Included before every SYCL source. It declares the kernel's printf ahead of the library, with a
// warning for an argument that is a `simd` or an element of one: printf would get the object's
// bytes, since nothing converts a variadic argument.
#pragma clang system_header
#ifdef __SYCL_DEVICE_ONLY__
namespace haloscope {
template <typename T, typename = void> constexpr bool is_simd = false;
template <typename T>
constexpr bool is_simd<T, decltype(void(T::length), void(sizeof(typename T::element_type)))> = true;
} // namespace haloscope

namespace sycl {
inline namespace _V1 {
namespace ext::oneapi::experimental {
template <typename FormatT, typename... Args>
int printf(const FormatT *format, Args... args) __attribute__((diagnose_if(
    (haloscope::is_simd<Args> || ...),
    "a `simd` element is passed to printf without a cast, and will print as garbage: `v[i]` is a "
    "view of the vector, not a number. Cast it, as in `float(v[i])`.",
    "warning")));
} // namespace ext::oneapi::experimental
} // namespace _V1
} // namespace sycl
#endif
