"""Samples a robust regression with NumPyro's NUTS, and prints the posterior's summary as JSON.

JAX_PLATFORMS=fusee python numpyro_nuts.py
"""

import json

import jax
import numpy as np
import numpyro
from numpyro import diagnostics, distributions, infer


def regression(features: np.ndarray, targets: np.ndarray) -> None:
    weights = numpyro.sample("weights", distributions.Normal(0, 5).expand([features.shape[1]]))
    scale = numpyro.sample("scale", distributions.HalfCauchy(1))
    freedom = numpyro.sample("freedom", distributions.Gamma(4, 0.5))
    numpyro.sample("targets", distributions.StudentT(freedom, features @ weights, scale), obs=targets)


def main() -> None:
    random = np.random.default_rng(0)
    features = random.normal(size=(100, 3))
    targets = features @ [1.5, -2.0, 0.5] + 0.3 * random.standard_t(5, size=100)

    kernel = infer.NUTS(regression, dense_mass=True)
    sampler = infer.MCMC(kernel, num_warmup=300, num_samples=1000, progress_bar=False)
    sampler.run(jax.random.key(0), features, targets)

    summary = diagnostics.summary(sampler.get_samples(group_by_chain=True))
    results = {
        statistic: np.hstack([site[statistic] for site in summary.values()]).tolist()
        for statistic in ("mean", "std", "n_eff")
    }
    print(json.dumps({"backend": jax.devices()[0].client.platform_version, **results}))


if __name__ == "__main__":
    main()
