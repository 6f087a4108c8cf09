/* The number type of a build: as many doubles as the CPU's widest vector holds, or one if SCALAR.
 * It includes no system header, because those take longer to compile than everything else. */

#if defined(SCALAR)
#define LANES 1
#elif defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX__)
#define LANES 4
#else
#define LANES 2
#endif

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif
#define INLINE static inline __attribute__((always_inline))

typedef long long count;
typedef __UINTPTR_TYPE__ uintptr_t;

#if LANES == 1

typedef double lane;
typedef count mask;
#define AT(x, l) (x)
#define WHERE(condition) (-(mask)(condition))
INLINE lane v_all(double x) { return x; }
INLINE lane v_pick(mask m, lane a, lane b) { return m ? a : b; }
INLINE lane v_abs(lane x) { return __builtin_fabs(x); }

#else

typedef double lane __attribute__((vector_size(8 * LANES)));
typedef count mask __attribute__((vector_size(8 * LANES)));
#define AT(x, l) (x)[l]
#define WHERE(condition) ((mask)(condition))
INLINE lane v_all(double x) { return x - (lane){0}; }
INLINE lane v_pick(mask m, lane a, lane b) { return (lane)((m & (mask)a) | (~m & (mask)b)); }
INLINE lane v_abs(lane x) { return (lane)((mask)x & 0x7fffffffffffffffLL); }

#endif

#define EACH(expression) ({ lane r_; for (int l = 0; l < LANES; l++) AT(r_, l) = (expression); r_; })
#define V_CALL1(f, a) EACH(__builtin_##f(AT(a, l)))
#define V_CALL2(f, a, b) EACH(__builtin_##f(AT(a, l), AT(b, l)))
#define V_TRUTH(condition) v_pick(WHERE(condition), v_all(1), v_all(0))

#if LANES > 2
INLINE lane v_min(lane a, lane b) { __asm__("vminpd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a; }
INLINE lane v_max(lane a, lane b) { __asm__("vmaxpd %2, %1, %0" : "=v"(a) : "v"(a), "v"(b)); return a; }
INLINE lane v_sqrt(lane a) { __asm__("vsqrtpd %1, %0" : "=v"(a) : "v"(a)); return a; }
#else
INLINE lane v_min(lane a, lane b) { return v_pick(WHERE(a < b), a, b); }
INLINE lane v_max(lane a, lane b) { return v_pick(WHERE(a > b), a, b); }
INLINE lane v_sqrt(lane a) { return V_CALL1(sqrt, a); }
#endif

#if LANES == 1
INLINE lane v_exp(lane x) { return __builtin_exp(x); }
#else
/* exp(x) = 2^n exp(r), with |r| <= ln(2) / 2 and a Taylor series good to about one unit in the last place. */
static inline lane v_exp(lane x)
{
    const lane bounded = v_min(v_all(709), v_max(v_all(-708), x)); /* this order keeps a NaN */
    const lane shifted = bounded * 0x1.71547652b82fep0 + 0x1.8p52, n = shifted - 0x1.8p52;
    const lane r = (bounded - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;
    const lane r2 = r * r, r4 = r2 * r2;
    const lane low = (1. / 2 + r * (1. / 6)) + r2 * (1. / 24 + r * (1. / 120));
    const lane middle = (1. / 720 + r * (1. / 5040)) + r2 * (1. / 40320 + r * (1. / 362880));
    const lane high = (1. / 3628800 + r * (1. / 39916800)) + r2 * (1. / 479001600 + r * (1. / 6227020800));
    const lane series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    return series * (lane)((((mask)shifted + 1023) & 0x7ff) << 52);
}
#endif

/* A settled loop decays into subnormal numbers, which cost some x86 CPUs a hundred cycles each. */
#if defined(__x86_64__) && LANES > 1
INLINE unsigned flush_subnormals(void)
{
    const unsigned before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(before | 0x8040);
    return before;
}
INLINE void restore_subnormals(unsigned before) { __builtin_ia32_ldmxcsr(before); }
#else
INLINE unsigned flush_subnormals(void) { return 0; }
INLINE void restore_subnormals(unsigned before) { (void)before; }
#endif

EXPORT int lane_count(void) { return LANES; }

/* The kernel's own source, over this type. */
#define PIDNN_REAL lane
#define PIDNN_LANES
INLINE lane pidnn_clamp(lane x, lane low, lane high) { return v_min(v_max(x, low), high); }
#include "pidnn.h"
#include "table.h"

/* Put candidates `first` onwards side by side. Spare lanes repeat the last candidate. */
static void load_lanes(lane *table, const double *rows, count width, count first, count candidates)
{
    for (int l = 0; l < LANES; l++) {
        const double *row = rows + width * (first + l < candidates ? first + l : candidates - 1);
        for (count k = 0; k < width; k++)
            AT(table[k], l) = row[k];
    }
}

INLINE lane *align_lanes(double *memory)
{
    return (lane *)(((uintptr_t)memory + 63) & ~(uintptr_t)63);
}
