// Takes the place of Stan's model_base_crtp, which compiles a model's density sixteen times.
// CmdStan drops the constants when it takes a gradient and keeps them otherwise, so two will do.
#ifndef STANMAGIC_LEAN_BASE
#define STANMAGIC_LEAN_BASE

#define STANMAGIC_RUN_ONCE __attribute__((optnone, noinline))

namespace stanmagic {

using stan::math::var;

// A type that holds a parameter, whether it was read with its Jacobian or without.
template <typename Declared, typename With, typename Without>
using either = std::conditional_t<std::is_same_v<With, Without>, With, Declared>;

template <typename T>
using values = Eigen::Map<Eigen::Matrix<T, -1, 1>>;

template <typename Model>
class lean_base : public stan::model::model_base {
 public:
  explicit lean_base(size_t size) : model_base(size) {}

#define STANMAGIC_DENSITY(name, T, method, jacobian)                                      \
  T name(Eigen::Matrix<T, -1, 1>& at, std::ostream* out) const override {                 \
    return self().method(values<T>(at.data(), at.size()), jacobian, out);                 \
  }                                                                                       \
  T name(std::vector<T>& at, std::vector<int>&, std::ostream* out) const override {       \
    return self().method(values<T>(at.data(), at.size()), jacobian, out);                 \
  }
  STANMAGIC_DENSITY(log_prob, double, whole_density__, false)
  STANMAGIC_DENSITY(log_prob_jacobian, double, whole_density__, true)
  STANMAGIC_DENSITY(log_prob_propto, var, gradient_density__, false)
  STANMAGIC_DENSITY(log_prob_propto_jacobian, var, gradient_density__, true)
  STANMAGIC_DENSITY(log_prob, var, absent_density__, false)
  STANMAGIC_DENSITY(log_prob_jacobian, var, absent_density__, true)
  STANMAGIC_DENSITY(log_prob_propto, double, absent_density__, false)
  STANMAGIC_DENSITY(log_prob_propto_jacobian, double, absent_density__, true)
#undef STANMAGIC_DENSITY

  void write_array(stan::rng_t& rng, std::vector<double>& at, std::vector<int>& integers,
                   std::vector<double>& draw, bool transformed, bool generated,
                   std::ostream* out) const override {
    self().write_array(rng, at, integers, draw, transformed, generated, out);
  }

  void write_array(stan::rng_t& rng, Eigen::VectorXd& at, Eigen::VectorXd& draw, bool transformed,
                   bool generated, std::ostream* out) const override {
    std::vector<double> given(at.data(), at.data() + at.size()), written;
    std::vector<int> integers;
    try {
      self().write_array(rng, given, integers, written, transformed, generated, out);
    } catch (...) {
      copy(written, draw);  // Stan keeps the part of a draw that came before a rejection.
      throw;
    }
    copy(written, draw);
  }

  void unconstrain_array(const Eigen::VectorXd& draw, Eigen::VectorXd& at,
                         std::ostream* out) const override {
    std::vector<double> given(draw.data(), draw.data() + draw.size()), written;
    self().unconstrain_array(given, written, out);
    copy(written, at);
  }

  // No method asks for these. To answer with another density would be silently wrong.
  template <typename T>
  [[noreturn]] T absent_density__(values<T>, bool, std::ostream*) const {
    throw std::logic_error("stanmagic did not build the log density that this method needs");
  }

 private:
  const Model& self() const { return static_cast<const Model&>(*this); }

  static void copy(const std::vector<double>& from, Eigen::VectorXd& to) {
    to.resize(from.size());
    std::copy(from.begin(), from.end(), to.data());
  }
};

}  // namespace stanmagic
#endif
