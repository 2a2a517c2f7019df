// Read by clang ahead of Stan's library, to spare every file some work that no fit gains by.

// Before main starts, Boost calls some special functions once, to fill their static tables on
// compilers whose statics are not safe in threads. Since C++11 all are, and those calls would have
// every file compile the functions again.
#include <boost/version.hpp>

#if BOOST_VERSION >= 108400 && BOOST_VERSION <= 108700
namespace boost::math::detail {

struct stanmagic_idle {
  static void force_instantiate() {}
};

template <class> struct bessel_j1_initializer;
template <class> struct min_shift_initializer;
template <class, class> struct bessel_k0_initializer;
template <class, class> struct bessel_k1_initializer;
template <class, class> struct igamma_initializer;
template <class, class> struct lgamma_initializer;
template <class, class, class> struct expm1_initializer;
template <class, class, class> struct owens_t_initializer;

#define STANMAGIC_IDLE(T)                                                           \
  template <> struct bessel_j1_initializer<T> : stanmagic_idle {};                  \
  template <> struct min_shift_initializer<T> : stanmagic_idle {};                  \
  template <class A> struct bessel_k0_initializer<T, A> : stanmagic_idle {};        \
  template <class A> struct bessel_k1_initializer<T, A> : stanmagic_idle {};        \
  template <class A> struct igamma_initializer<T, A> : stanmagic_idle {};           \
  template <class A> struct lgamma_initializer<T, A> : stanmagic_idle {};           \
  template <class A, class B> struct expm1_initializer<T, A, B> : stanmagic_idle {}; \
  template <class A, class B> struct owens_t_initializer<T, A, B> : stanmagic_idle {};
STANMAGIC_IDLE(double)
STANMAGIC_IDLE(long double)
#undef STANMAGIC_IDLE

}  // namespace boost::math::detail
#endif

// CmdStan's main.o has the observer that gives each thread its tape, and one is enough.
#define STAN_MATH_REV_CORE_INIT_CHAINABLESTACK_HPP

// The code that words an error is not worth optimising. What it includes is, so that comes first.
#define STAN_COLD_PATH __attribute__((noinline, cold, optnone))
#include <stan/math/prim/meta.hpp>
#include <exception>
#include <ios>
#include <mutex>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <typeinfo>
#include <unordered_map>
#pragma clang optimize off
#include <stan/math/prim/err/invalid_argument.hpp>
#include <stan/math/prim/err/out_of_range.hpp>
#include <stan/math/prim/err/throw_domain_error.hpp>
#include <stan/model/rethrow_located.hpp>
#pragma clang optimize on
