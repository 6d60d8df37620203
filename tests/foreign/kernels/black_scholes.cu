#include <math.h>

enum class Kind : char { Call, Put, Forward };

template <typename Real>
__global__ void price(const Real* spot, const Real* years, const Kind* kinds, Real* out, Real rate, Real volatility,
                      bool in_logs) {
  int i = threadIdx.x;
  Real spread = volatility * sqrt(years[i]), discount = pow(Real(M_E), -rate * years[i]);
  Real d1 = (log(spot[i]) + rate * years[i]) / spread + spread / 2, d2 = d1 - spread;
  Real value;
  switch (kinds[i]) {
    case Kind::Call: value = spot[i] * normcdf(d1) - discount * normcdf(d2); break;
    case Kind::Put: value = (discount * erfc(d2 * M_SQRT1_2) - spot[i] * erfc(d1 * M_SQRT1_2)) / 2; break;
    default: value = fabs(spot[i] - discount);
  }
  out[i] = in_logs ? log1p(value) : value;
}
