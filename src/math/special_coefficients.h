// Written by tools/fit_polynomials.py. Coefficients run from the constant term up.
#pragma once

#include "math/functions.h"

// asin(x) = x + x^3 P(x^2)
static const Polynomial asin_polynomials[] = {
    [PRECISION_SINGLE] = {5, {0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b7p-5, 0x1.8c4182p-6, 0x1.59597ap-5}},
    [PRECISION_DOUBLE] = {12,
                          {0x1.555555555539p-3, 0x1.333333336e82p-4, 0x1.6db6db4279885p-5,
                           0x1.f1c72c393b474p-6, 0x1.6e89f43a46403p-6, 0x1.1c6be1fae2ce7p-6,
                           0x1.c6fdbb748c46ap-7, 0x1.8ec3235cf8decp-7, 0x1.abce2066de07fp-8,
                           0x1.3ff5754945b58p-6, -0x1.09d453dfe73b1p-6, 0x1.056dcc75c146cp-5}},
};

// erfc(x) = exp(-x^2) P((x - 3) / (x + 3)) / (1 + 2x)
static const Polynomial erfc_polynomials[] = {
    [PRECISION_SINGLE] = {10,
                          {0x1.40c524p+0, -0x1.15c08p-3, -0x1.85aae8p-5, 0x1.0981fep-3, -0x1.e84ca4p-4,
                           0x1.18017ep-4, -0x1.89ce76p-6, 0x1.21244p-9, 0x1.25970cp-9, -0x1.48c38ap-13}},
    [PRECISION_DOUBLE] = {23, {0x1.40c522d7e4987p+0,   -0x1.15c084bb9e8dcp-3,  -0x1.85a15c58aa28cp-5,
                               0x1.098366a5b3cd6p-3,   -0x1.e88b803a4d0b2p-4,  0x1.17ca2878198a2p-4,
                               -0x1.8574c40abf258p-6,  0x1.4b884df808f73p-9,   0x1.ef1bdc9cb3392p-10,
                               -0x1.98db4730eefa9p-11, -0x1.b912306f69ed9p-14, 0x1.06596faf01abcp-13,
                               0x1.4c12d43d8200ap-18,  -0x1.512756efa6f5ap-16, -0x1.86ba3f0dfc8c9p-21,
                               0x1.d0be556f3d125p-19,  0x1.76c41f2f341adp-22,  -0x1.43e7ffdeaa0eap-21,
                               -0x1.18e7f3fb126e2p-23, 0x1.85a18a8ac7929p-24,  0x1.1744ccd1b0b32p-25,
                               -0x1.1893f90d37c17p-27, -0x1.1609136142754p-28}},
};

// erf_inv(x) = x P(w - 2), for w = -log(1 - x^2) up to 4
static const Polynomial erf_inv_polynomials[] = {
    [PRECISION_SINGLE] = {9,
                          {0x1.60912ep+0, 0x1.ff8672p-3, -0x1.01feacp-9, -0x1.bbaa3ap-10, 0x1.c53e0ep-13,
                           0x1.07dfeep-17, -0x1.4b0896p-18, 0x1.d15cdp-23, 0x1.3caa6ep-24}},
    [PRECISION_DOUBLE] = {19,
                          {0x1.60912d150286bp+0, 0x1.ff8666bb145f7p-3, -0x1.01f7f04aa3839p-9,
                           -0x1.bb9627a1e62dfp-10, 0x1.c4dab7c5cf6e9p-13, 0x1.fcca0afc62782p-18,
                           -0x1.471ec4cb4a843p-18, 0x1.54509f0ced41ep-22, 0x1.289e9f24d7ff3p-24,
                           -0x1.bb1bad617eed7p-27, -0x1.19d4434c97551p-32, 0x1.433c8b4c95613p-32,
                           -0x1.7597b180c1c9p-36, -0x1.327a30f72d105p-38, 0x1.dbea20b9de3ccp-41,
                           0x1.9a39ef7aa7089p-46, -0x1.60cf199b106a2p-46, 0x1.4baa6e8477bdfp-51,
                           0x1.38acdbd3ddf7ep-52}},
};

// erf_inv(x) = x sqrt(w) P(1 / sqrt(w) - 3 / 8), for w from 4
static const Polynomial erf_inv_tail_polynomials[] = {
    [PRECISION_SINGLE] = {10,
                          {0x1.e018ccp-1, -0x1.272496p-3, 0x1.b456eap-2, 0x1.980746p+0, 0x1.d231d2p+0,
                           -0x1.fc285ep+3, -0x1.266e5ap+5, 0x1.10f6ap+8, 0x1.123c6ap+8, -0x1.7c1816p+11}},
    [PRECISION_DOUBLE] = {33, {0x1.e018cc6e99116p-1,   -0x1.2724d9cb09dcfp-3,  0x1.b4564dc77c2b5p-2,
                               0x1.9831e970422f9p+0,   0x1.d11fd70c1eba6p+0,   -0x1.01d293d828395p+4,
                               -0x1.1a38d7b924ffbp+5,  0x1.335d932da96cfp+8,   0x1.2987846dbb3edp+6,
                               -0x1.48a874dfd522fp+12, 0x1.79fb6eb163c41p+13,  0x1.87c2219e21694p+15,
                               -0x1.4ffdec42b5623p+18, 0x1.649e50999e4dfp+18,  0x1.d13c7f7a8e7dcp+21,
                               -0x1.1bb98176c344dp+24, 0x1.19a81caf0a702p+24,  0x1.f4ecd006ae6e4p+26,
                               -0x1.e78249214be3ep+29, 0x1.628193b06b77cp+32,  0x1.ec2349a9276fp+33,
                               -0x1.04496870763b3p+38, -0x1.ef9726cd0a17p+39,  0x1.eef5cc7ef68b6p+42,
                               0x1.e73440ea1f6e3p+45,  -0x1.138d98445a54cp+47, -0x1.035f08fccf63bp+51,
                               -0x1.1b9e3a3a649bp+49,  0x1.20514f3aa9db4p+55,  0x1.296ef799e07bap+56,
                               -0x1.c90a90a18f10bp+57, -0x1.ebd67b6e3063dp+59, -0x1.ec431c02ad255p+59}},
};

// I1(x) = x P(x^2), up to 8
static const Polynomial bessel_polynomials[] = {
    [PRECISION_SINGLE] = {10,
                          {0x1p-1, 0x1p-4, 0x1.55554ap-9, 0x1.c71dbap-15, 0x1.6c0916p-21, 0x1.84ede8p-28,
                           0x1.2484d6p-35, 0x1.697ea6p-43, 0x1.a12cb8p-52, 0x1.8f8ffcp-59}},
    [PRECISION_DOUBLE] = {15,
                          {0x1p-1, 0x1.ffffffffffffbp-5, 0x1.55555555555e9p-9, 0x1.c71c71c71afd1p-15,
                           0x1.6c16c16c33bb7p-21, 0x1.845c8a0a48e74p-28, 0x1.27e4fb9db1a16p-35,
                           0x1.522a410b39fap-43, 0x1.2c97806e705b7p-51, 0x1.ab7ef5564df49p-60,
                           0x1.f19eb6b4cd62dp-69, 0x1.e0e4c77e7af8dp-78, 0x1.9591f78731725p-87,
                           0x1.da4654cee048dp-97, 0x1.0cb9252ea4f24p-105}},
};

// I1(x) = exp(x) P(1 / x - 1 / 16) / sqrt(x), from 8
static const Polynomial bessel_tail_polynomials[] = {
    [PRECISION_SINGLE] = {6,
                          {0x1.8ebe78p-2, -0x1.3f7972p-3, -0x1.cba202p-5, -0x1.f6fecep-5, -0x1.0d85ep-3,
                           -0x1.cf95dcp-2}},
    [PRECISION_DOUBLE] = {23, {0x1.8ebe783a8403p-2,    -0x1.3f796198ee60bp-3,  -0x1.cbc54df1df503p-5,
                               -0x1.f89c2309375p-5,    -0x1.ec8e11d263891p-4,  -0x1.7613748a4a106p-2,
                               -0x1.ad8b7826dd96bp+0,  -0x1.727e6fb9bb7e1p+3,  -0x1.91dc0f55007e2p+6,
                               -0x1.2117f33da2278p+9,  0x1.d5d3bce8c6d21p+12,  0x1.e024fadcfefd3p+17,
                               0x1.80a92fbb99aabp+20,  -0x1.00ebe4632ee4ep+25, -0x1.dfe754c27f271p+28,
                               0x1.ae52e892dbc9ap+31,  0x1.49fb73e17ea93p+36,  -0x1.2d26fe588fcaep+38,
                               -0x1.3a0e95530fc0fp+43, 0x1.33c76ab9393cp+44,   0x1.7862877c847e9p+49,
                               -0x1.446c9a14acc9bp+49, -0x1.a5c966cb0eefp+54}},
};

// lgamma(2 + x) = x P(x)
static const Polynomial lgamma_polynomials[] = {
    [PRECISION_SINGLE] = {8,
                          {0x1.b0ee6p-2, 0x1.4a34c6p-2, -0x1.13e086p-4, 0x1.51402ap-6, -0x1.e304dap-8,
                           0x1.76b0eep-9, -0x1.55bacp-10, 0x1.433648p-11}},
    [PRECISION_DOUBLE] = {18,
                          {0x1.b0ee6072093cep-2, 0x1.4a34cc4a60fa8p-2, -0x1.13e001a55754bp-4,
                           0x1.51322ac7d6f48p-6, -0x1.e404fc21da581p-8, 0x1.7add6eb025c85p-9,
                           -0x1.38ac5bfcaa09ep-10, 0x1.0b36ae812fc4ap-11, -0x1.d3fd6a8dc99b7p-13,
                           0x1.a128276c3e5ecp-14, -0x1.78d8fb6f4d80ep-15, 0x1.57fe15d893f5p-16,
                           -0x1.3d4c8a44459d6p-17, 0x1.26d73ceca4b17p-18, -0x1.090153dd307dcp-19,
                           0x1.e3357b03ce366p-21, -0x1.37e873196addap-21, 0x1.3f7d72426f36fp-22}},
};

// lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, from 4.5
static const Polynomial lgamma_tail_polynomials[] = {
    [PRECISION_SINGLE] = {2, {0x1.5554bcp-4, -0x1.65eabp-9}},
    [PRECISION_DOUBLE] = {8,
                          {0x1.5555555555537p-4, -0x1.6c16c16b27ed6p-9, 0x1.a019fd5644f33p-11,
                           -0x1.38114724c504dp-11, 0x1.b8b2cd7085464p-11, -0x1.e9bef0fdccd3bp-10,
                           0x1.534917d0f3207p-8, -0x1.62981e19cfe8p-7}},
};

// sin(pi x) / pi = x P(x^2)
static const Polynomial sin_pi_polynomials[] = {
    [PRECISION_SINGLE] = {5, {0x1p+0, -0x1.a51a5ap+0, 0x1.9f993cp-1, -0x1.8607dp-3, 0x1.95019ap-6}},
    [PRECISION_DOUBLE] = {9,
                          {0x1p+0, -0x1.a51a6625307d3p+0, 0x1.9f9cb402bc429p-1, -0x1.86a8e4720a1ddp-3,
                           0x1.ac6805cc89ba6p-6, -0x1.33816997c67a3p-9, 0x1.3746a188fd527p-13,
                           -0x1.d3e6a540c058bp-18, 0x1.07438f7883994p-22}},
};

// digamma(x) = (x - its root) P(x - 3/2) / (x^2 + x), up to 3
static const Polynomial digamma_polynomials[] = {
    [PRECISION_SINGLE] = {11,
                          {0x1.c881bep+1, 0x1.1b9974p+1, 0x1.44c6bap-3, -0x1.267ebp-6, 0x1.999912p-9,
                           -0x1.5ae954p-11, 0x1.507eaep-13, -0x1.1f63eep-15, 0x1.80bb9p-18, -0x1.1aa8a8p-18,
                           0x1.c515a4p-20}},
    [PRECISION_DOUBLE] = {24, {0x1.c881befcec2b5p+1,   0x1.1b99755046e46p+1,   0x1.44c5db54385dbp-3,
                               -0x1.268494ccc3f13p-6,  0x1.9a52712c94b2ap-9,   -0x1.58fe9f2d78949p-11,
                               0x1.418850da558b2p-13,  -0x1.3f10fe1bfdbd4p-15, 0x1.49c7b63f2a3bdp-17,
                               -0x1.5e626e3c385adp-19, 0x1.7b87020871fe4p-21,  -0x1.a0dad624b2bc8p-23,
                               0x1.ce06d359df73p-25,   -0x1.014c37a34f4b6p-26, 0x1.23fe8aeac75c4p-28,
                               -0x1.535bca4e6c2b5p-30, 0x1.5c3102712c266p-32,  -0x1.3aa9fea35b8efp-34,
                               0x1.405a66466a534p-35,  -0x1.1b2f783c1fb19p-36, -0x1.da077cc26052bp-42,
                               0x1.4336d07bf148bp-40,  0x1.3b11567bf54dbp-41,  -0x1.0de0725062c9fp-42}},
};

// digamma(x) = log(x) - 1 / 2x - P(1 / x^2) / x^2, from 3
static const Polynomial digamma_tail_polynomials[] = {
    [PRECISION_SINGLE] = {3, {0x1.555492p-4, -0x1.0fb38ep-7, 0x1.abf0bep-9}},
    [PRECISION_DOUBLE] = {10,
                          {0x1.5555555553fc6p-4, -0x1.111110fd7732ap-7, 0x1.0410282ceb01p-8,
                           -0x1.11092d985007ep-8, 0x1.ef03ea43d45f6p-8, -0x1.4e5bc88245831p-6,
                           0x1.1afdda5210b67p-4, -0x1.d77961b5b5f91p-3, 0x1.24b268b3b0b84p-1,
                           -0x1.6f3d1df32e34ep-1}},
};
