// Written by tools/fit_polynomials.py. Coefficients run from the constant term up.
#pragma once

#include "math/functions.h"

// exp(x) = P(x)
static const Polynomial exp_polynomials[] = {
    [PRECISION_NARROW] = {7,
                          {0x1p+0, 0x1.00001cp+0, 0x1.ffff0ap-2, 0x1.554322p-3, 0x1.5582bep-5, 0x1.16472ep-7,
                           0x1.6721b4p-10}},
    [PRECISION_SINGLE] = {8,
                          {0x1p+0, 0x1p+0, 0x1.00001p-1, 0x1.55552cp-3, 0x1.554854p-5, 0x1.111d74p-7,
                           0x1.720a24p-10, 0x1.9f0e0ap-13}},
    [PRECISION_DOUBLE] = {14,
                          {0x1p+0, 0x1.fffffffffffffp-1, 0x1.fffffffffffedp-2, 0x1.555555555563ap-3,
                           0x1.5555555556e09p-5, 0x1.11111111026cp-7, 0x1.6c16c1696d573p-10,
                           0x1.a01a01b99d5edp-13, 0x1.a01a05d37a254p-16, 0x1.71de25287a1b9p-19,
                           0x1.27e1a4d15e667p-22, 0x1.ae744fc5f134fp-26, 0x1.2187663dc95d6p-29,
                           0x1.5da6c1940f5bbp-33}},
};

// exp(x) - 1 = x P(x)
static const Polynomial expm1_polynomials[] = {
    [PRECISION_NARROW] = {5, {0x1p+0, 0x1.fffe6ep-2, 0x1.555636p-3, 0x1.5705fcp-5, 0x1.11375ap-7}},
    [PRECISION_SINGLE] = {6,
                          {0x1p+0, 0x1.fffffep-2, 0x1.5554bp-3, 0x1.555716p-5, 0x1.1227c2p-7,
                           0x1.6b73f8p-10}},
    [PRECISION_DOUBLE] = {11,
                          {0x1p+0, 0x1.0000000000005p-1, 0x1.555555555553ap-3, 0x1.55555555520d1p-5,
                           0x1.1111111118c18p-7, 0x1.6c16c17f45b43p-10, 0x1.a01a0176b4c0bp-13,
                           0x1.a019a64f54514p-16, 0x1.71de838bbd2e7p-19, 0x1.28a2eaf55541ep-22,
                           0x1.ae7402485c751p-26}},
};

// log(1 + x) = x + x^2 P(x), but in f64 2 atanh(x) = 2x + x^3 P(x^2)
static const Polynomial log_polynomials[] = {
    [PRECISION_NARROW] = {6,
                          {-0x1.00011cp-1, 0x1.553056p-2, -0x1.fe580ep-3, 0x1.a2ccdp-3, -0x1.7ca964p-3,
                           0x1.e96738p-4}},
    [PRECISION_SINGLE] = {8,
                          {-0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004b2p-2, 0x1.98d2bap-3, -0x1.535994p-3,
                           0x1.3181d8p-3, -0x1.2519e6p-3, 0x1.660ab8p-4}},
    [PRECISION_DOUBLE] = {7,
                          {0x1.5555555555592p-1, 0x1.999999997ff27p-2, 0x1.24924941e037ep-2,
                           0x1.c71c52155cebfp-3, 0x1.74663cb2697dp-3, 0x1.39a1eef9b142ap-3,
                           0x1.2f037a4b25d46p-3}},
};

// atanh(x) = x + x^3 / 3 + x^5 P(x^2)
static const Polynomial power_polynomials[] = {
    [PRECISION_NARROW] = {2, {0x1.997b3cp-3, 0x1.2f54cep-3}},
    [PRECISION_SINGLE] = {3, {0x1.999ap-3, 0x1.245282p-3, 0x1.dfa07ap-4}},
    [PRECISION_DOUBLE] = {7,
                          {0x1.9999999999b3p-3, 0x1.2492492457d7cp-3, 0x1.c71c722d6261p-4,
                           0x1.745ce9e508e6dp-4, 0x1.3b1eebb2bd43bp-4, 0x1.0f7ff26f2afc1p-4,
                           0x1.0e42542de409dp-4}},
};

// erf(x) = 1 - exp(-x - x P(x))
static const Polynomial erf_polynomials[] = {
    [PRECISION_NARROW] = {5, {0x1.06ec14p-3, 0x1.45ec86p-1, 0x1.a6d9ccp-4, -0x1.52640cp-6, 0x1.103252p-9}},
    [PRECISION_SINGLE] = {8,
                          {0x1.06ebaep-3, 0x1.45f296p-1, 0x1.a5215ap-4, -0x1.3c986ap-6, 0x1.b48a06p-13,
                           0x1.47ad4p-10, -0x1.8edbfcp-12, 0x1.54c79p-15}},
    [PRECISION_DOUBLE] = {24, {0x1.06eba8214db68p-3,   0x1.45f306dc9c8cfp-1,   0x1.a4f4e2a1aa731p-4,
                               -0x1.39668590c071fp-6,  -0x1.b6b6a0d000ba5p-13, 0x1.bca6911c88e13p-10,
                               -0x1.356635600f8afp-11, 0x1.b2987c26fc62p-16,   0x1.0e345ec7dbd3ep-14,
                               -0x1.f03c4cf7b9597p-16, 0x1.a9d5c34ab193p-19,   0x1.a411bd95a36dfp-19,
                               -0x1.1111974779ae2p-19, 0x1.31677fdbe75a2p-21,  -0x1.71efe97eb184p-27,
                               -0x1.1c0a35d36dcb2p-24, 0x1.2a3d9f380055fp-25,  -0x1.736776b31cd39p-27,
                               0x1.4572f747f3dd1p-29,  -0x1.9ec81561441f4p-32, 0x1.7b93b85b87313p-35,
                               -0x1.db012d09fee51p-39, 0x1.6cd39b4dbfbeap-43,  -0x1.03b66ad39ccc3p-48}},
};

// 1 / cbrt(1 + x) = P(x), as a first guess
static const Polynomial cbrt_polynomials[] = {
    [PRECISION_NARROW] = {4, {0x1.ffe2fcp-1, -0x1.56b3b4p-2, 0x1.e6da62p-3, -0x1.44b0b8p-3}},
    [PRECISION_SINGLE] = {5, {0x1.fffceep-1, -0x1.54e42ap-2, 0x1.cb7ed2p-3, -0x1.82e26ap-3, 0x1.06e55cp-3}},
    [PRECISION_DOUBLE] = {6,
                          {0x1.00004091e7e86p+0, -0x1.55425d72beebap-2, 0x1.c5d8e070bd3dp-3,
                           -0x1.681392299ddfp-3, 0x1.4888e07e9758ap-3, -0x1.baa168810e72fp-4}},
};

// sin(x) = x + x^3 P(x^2)
static const Polynomial sin_polynomials[] = {
    [PRECISION_NARROW] = {3, {-0x1.5550ep-3, 0x1.106c78p-7, -0x1.847764p-13}},
    [PRECISION_SINGLE] = {4, {-0x1.55554cp-3, 0x1.110ed4p-7, -0x1.9f6f0ep-13, 0x1.5da5c6p-19}},
    [PRECISION_DOUBLE] = {8,
                          {-0x1.5555555555555p-3, 0x1.11111111110c9p-7, -0x1.a01a01a014eb4p-13,
                           0x1.71de3a52aa9bcp-19, -0x1.ae6454d94be0dp-26, 0x1.6123ce4a436ebp-33,
                           -0x1.ae43da5de1f1cp-41, 0x1.883bd4fb10bb9p-49}},
};

// tan(x) = x + x^3 P(x^2)
static const Polynomial tan_polynomials[] = {
    [PRECISION_NARROW] = {5, {0x1.555b08p-2, 0x1.1018bap-3, 0x1.d5108ap-5, 0x1.908794p-7, 0x1.52c7d2p-6}},
    [PRECISION_SINGLE] = {6,
                          {0x1.5554c4p-2, 0x1.113342p-3, 0x1.b4d262p-5, 0x1.957738p-6, 0x1.55cdecp-9,
                           0x1.3d83fap-7}},
    [PRECISION_DOUBLE] = {14,
                          {0x1.55555555554f1p-2, 0x1.11111111183aap-3, 0x1.ba1ba1b462a51p-5,
                           0x1.664f49a9f0e3fp-6, 0x1.226e12323e439p-7, 0x1.d6d93920fdb1dp-9,
                           0x1.7d5b1d446074ap-10, 0x1.37fc8f97d73c9p-11, 0x1.d2599798f5ad8p-13,
                           0x1.1e57d2cb97ad7p-13, -0x1.bafdde76cedfcp-16, 0x1.7741efe511d5ep-14,
                           -0x1.78858bddb5c3fp-15, 0x1.5e0f4b958c57cp-16}},
};

// atan(x) = x + x^3 P(x^2)
static const Polynomial atan_polynomials[] = {
    [PRECISION_NARROW] = {6,
                          {-0x1.5548a4p-2, 0x1.97821ep-3, -0x1.15645ep-3, 0x1.5b816p-4, -0x1.359fd2p-5,
                           0x1.099eeep-7}},
    [PRECISION_SINGLE] = {8,
                          {-0x1.5554dcp-2, 0x1.9978eep-3, -0x1.230ab2p-3, 0x1.b4dffep-4, -0x1.355464p-4,
                           0x1.61f8bcp-5, -0x1.0c262ap-6, 0x1.7ec704p-9}},
    [PRECISION_DOUBLE] = {19,
                          {-0x1.555555555544cp-2, 0x1.9999999984115p-3, -0x1.2492491fa2312p-3,
                           0x1.c71c709e2245fp-4, -0x1.745d0231a3a03p-4, 0x1.3b12b2f0372ebp-4,
                           -0x1.11089d3d77de1p-4, 0x1.e17819cf4198dp-5, -0x1.ad32c5243bbc3p-5,
                           0x1.7ee4180d12bbcp-5, -0x1.4f457237ef1c1p-5, 0x1.17166ce93a68p-5,
                           -0x1.a7283d3661ec4p-6, 0x1.162de545e0223p-6, -0x1.2cfa00b86042p-7,
                           0x1.f9729412b101fp-9, -0x1.312eae9862011p-10, 0x1.d3c354f78cbfep-13,
                           -0x1.53ecdcb55858bp-16}},
};

// The bits of 1 / pi after the point.
enum { PIECE_BITS = 26 };
static const int32_t inverse_pi_pieces[] = {
    0x145f306, 0x3727220, 0x2a53f84, 0x3abe8fa, 0x269bb81, 0x2db14ac, 0x3278872, 0x020ff28,
    0x2c757bd, 0x1de2b0d, 0x2e48dc7, 0x12126e9, 0x1c00c92, 0x177504e, 0x232439f, 0x30ef58e,
    0x162534e, 0x1f74411, 0x2bea5d7, 0x1a24274, 0x338e04d, 0x1a2fbf2, 0x027323a, 0x31cc1a9,
    0x273e939, 0x022fc5d, 0x3bf2507, 0x18ffc4b, 0x3ffbc0b, 0x0c07f79, 0x1e2316b, 0x105368f,
    0x2da6cfd, 0x2793e58, 0x136e9e8, 0x31fb34f, 0x0bfd45a, 0x3a93dd6, 0x0fd7cbe, 0x0bd9e83,
    0x273ef14, 0x2949753, 0x17f6bf6, 0x08fc6ae, 0x210ac06, 0x18237e3, 0x36d757e, 0x067de10};
