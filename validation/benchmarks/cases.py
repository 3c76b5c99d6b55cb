"""The table of cases. A new row is a Model and a Case."""

from dataclasses import replace

from . import data
from .records import OURS, Case, Model

COLONY_FORMULA = "survived | trials(total) ~ time(duration) + temp(temp); CTmax ~ 1 + (1 | colony)"

shrimp = Model(
    "tls",
    "n_surv | trials(n_total) ~ time(hours) + temp(temp)",
    data.real("shrimp_lethal.csv"),
    "beta_binomial",
    tref=1,
)
aphids = Model(
    "tls",
    "n_surv | trials(n_total) ~ time(duration_min) + temp(temp);"
    "CTmax ~ species * age; log_z ~ species * age; log_k ~ temp",
    data.real("aphid_tdt.csv", factors=("species", "age"), query="branch == 'heat' and duration_min > 0"),
    "beta_binomial",
    tref=60,
)
colonies = Model(
    "tls", COLONY_FORMULA, data.real("sim_colonies.csv", factors=("colony",)), "binomial", tref=60
)
distinct = replace(colonies, data=data.distinct_temperatures)
large = replace(colonies, data=data.colonies(2_000))
huge = replace(colonies, data=data.colonies(30_000))
bundled = Model("tls", COLONY_FORMULA, data.bundled, "beta_binomial", tref=60)
families = Model(
    "tls",
    "alive | trials(total) ~ time(minutes) + temp(temp); CTmax ~ 1 + (1 | group)",
    data.real("sim_families_of_four.csv", factors=("group",)),
    "binomial",
    tref=60,
)
FAMILY_TARGETS = ("CTmax", "sd(CTmax.Intercept|group)")

gaussian = Model("glmm", "y ~ x1 + x2 + (1 | g)", data.many_groups(binary=False), reml=True)
bernoulli = Model("glmm", "y ~ x1 + x2 + (1 | g)", data.many_groups(binary=True), "binomial")
insteval = Model(
    "glmm",
    "y ~ service + (1 | s) + (1 | d) + (1 | dept)",
    data.real("insteval.csv", factors=("s", "d", "dept"), lme4="InstEval"),
)
sleepstudy = Model(
    "glmm",
    "Reaction ~ Days + (1 + Days | Subject)",
    data.real("sleepstudy.csv", factors=("Subject",), lme4="sleepstudy"),
    reml=True,
)
five_traits = Model(
    "glmm",
    "value ~ 0 + trait + latent(0 + trait | site, d=1) + indep(0 + trait | site_species)",
    data.real("sim_traits.csv", factors=("site", "site_species", "trait")),
    peer_formula="value ~ 0 + trait + rr(0 + trait | site, d = 1) + diag(0 + trait | site); ~ 0 + trait",
)
twenty_traits = Model(
    "glmm",
    "value ~ 0 + trait + latent(0 + trait | site, d=2)",
    data.many_traits(1),
    peer_formula="value ~ 0 + trait + rr(0 + trait | site, d = 2); ~ 0 + trait",
)
twenty_traits_nested = Model(
    "glmm",
    "value ~ 0 + trait + latent(0 + trait | site, d=2) + indep(0 + trait | site_species)",
    data.many_traits(4),
    peer_formula="value ~ 0 + trait + rr(0 + trait | site, d = 2) + diag(0 + trait | site); ~ 0 + trait",
)
RELATED = "y ~ x + (1 | gr(id, cov=A))"
ar1_residuals = Model(
    "glmm",
    "y ~ x + ar1(time | g, residual=True)",
    data.series(400, 50),
    reml=True,
    peer_formula="y ~ x; ~ time | g",
)
ar1_counts = Model(
    "glmm",
    "y ~ x + ar1(time | g)",
    data.series(400, 50, counts=True),
    "poisson",
    peer_formula="y ~ x + ar1(0 + step | g)",
)
SLEEP_TARGETS = (
    "sd(Intercept|Subject)",
    "cor(Intercept,Days|Subject)",
    "sd(Days|Subject)",
    "sigma",
    "Intercept",
    "Days",
)

TEXT_TYPES = ("object", "string[python]", "string[pyarrow]", "large_string[pyarrow]")

FREQTLS = ("freqTLS",)
R_MIXED = ("lme4", "glmmTMB")
MIXED = ("glmm", *R_MIXED)
MIXEDLM = ("statsmodels",)

CASES = (
    Case("fit shrimp, 148 rows, no random effect", shrimp, FREQTLS),
    Case("fit aphids, 1,314 rows, species by age on CTmax and z", aphids, FREQTLS),
    Case("fit sim_colonies, 1,575 rows, 15 colonies", colonies, FREQTLS),
    Case("fit 7,000 distinct temperatures, 200 colonies", distinct, FREQTLS),
    Case("fit 70,000 rows, 2,000 colonies", large, FREQTLS, memory=True, slow=FREQTLS),
    Case("fit 1,050,000 rows, 30,000 colonies", huge, memory=True, slow=(OURS,)),
    Case("fit the bundled colonies", bundled),
    Case("fit 150 families of 4", families),
    Case("profile CTmax and the SD, 150 families of 4", families, work="profile", targets=FAMILY_TARGETS),
    Case("new process, kernel cache filled", bundled, work="readme"),
    Case("new process, kernel cache empty", bundled, work="readme", empty_cache=True, slow=(OURS,)),
    Case("ten kinds of model, kernel cache empty", bundled, work="ten_kinds", empty_cache=True, slow=(OURS,)),
    Case("the first sample(), kernel cache empty", bundled, work="sample", empty_cache=True, slow=(OURS,)),
    Case("profile CTmax and z, shrimp", shrimp, FREQTLS, "profile", ("CTmax", "z"), "residual"),
    Case("profile CTmax, sim_colonies", colonies, FREQTLS, "profile", ("CTmax",), "residual", slow=FREQTLS),
    Case("one bootstrap refit, shrimp", shrimp, FREQTLS, "bootstrap", nboot=200),
    Case("one bootstrap refit, sim_colonies", colonies, FREQTLS, "bootstrap", nboot=50, slow=FREQTLS),
    Case("fit Gaussian, 250,000 rows, 50,000 groups", gaussian, MIXED + MIXEDLM, slow=R_MIXED + MIXEDLM),
    *(
        Case(
            f"fit Gaussian, 200,000 rows, ids as {kind}",
            replace(gaussian, data=data.with_ids(kind)),
            ("glmm",),
        )
        for kind in (*TEXT_TYPES, "polars", "category", "int64", "float64")
    ),
    # Not lme4: at its default tolPwrss, glmer's log likelihood is 0.65 below the Laplace value here.
    Case(
        "fit Bernoulli, the same design, by Laplace",
        replace(bernoulli, nagq=1),
        ("glmm", "glmmTMB"),
        slow=R_MIXED,
    ),
    # With 5 nodes, the SD is 0.08 standard errors short.
    Case("fit Bernoulli, the same design, accurately", replace(bernoulli, peer_nodes=7), ("glmm",)),
    Case("fit insteval, three crossed factors", insteval, (*MIXED, "gpboost"), slow=R_MIXED),
    *(
        Case(
            f"fit two crossed factors of {levels:,} levels, {rows:,} rows, {name}",
            Model("glmm", "y ~ x + (1 | g) + (1 | h)", data.crossed(rows, levels, family), family, nagq=nagq),
            peers,
            memory=True,
            slow=(OURS, *peers) if levels > 5_000 else (),
        )
        for rows, levels in ((100_000, 5_000), (1_000_000, 100_000))
        for name, family, nagq, peers in (
            ("Gaussian", "gaussian", "auto", ("gpboost",)),
            ("binary by Laplace", "binomial", 1, ("gpboost",)),
            ("binary, accurately", "binomial", "auto", ()),
        )
    ),
    Case("fit sleepstudy, random slopes", sleepstudy, MIXED + MIXEDLM),
    Case("fit sim_traits, 80 sites by 5 traits, d = 1", five_traits, ("glmmTMB",)),
    Case("fit 500 sites by 20 traits, d = 2", twenty_traits, ("glmmTMB",), slow=("glmmTMB",)),
    Case("fit 500 sites by 4 species by 20 traits", twenty_traits_nested, ("glmmTMB",), slow=("glmmTMB",)),
    *(
        Case(
            f"fit a tree of {tips:,} tips", Model("glmm", RELATED, data.species(tips), reml=True), memory=True
        )
        for tips in (25_000, 50_000, 100_000)
    ),
    *(
        Case(
            f"fit a pedigree of 50,000 animals: {generations} generations of {sires} sires and {dams:,} dams",
            Model("glmm", RELATED, data.animals(generations, 50_000 // generations, sires, dams), reml=True),
            memory=True,
            slow=(OURS,),
        )
        for generations, sires, dams in ((20, 100, 1_000), (50, 50, 250))
    ),
    Case("fit AR(1) residuals, 400 series of 50", ar1_residuals, ("nlme",)),
    Case("fit AR(1) counts, 400 series of 50, by Laplace", replace(ar1_counts, nagq=1), ("glmmTMB",)),
    Case("fit AR(1) counts, 400 series of 50, accurately", ar1_counts),
    *(
        Case(
            f"fit {name}, one series of {length:,}",
            replace(model, data=data.series(1, length)),
            memory=True,
            slow=(OURS,),
        )
        for name, model in (
            ("AR(1) residuals", ar1_residuals),
            ("an OU effect", replace(ar1_residuals, formula="y ~ x + ou(time)")),
        )
        for length in (100_000, 1_000_000)
    ),
    Case(
        "profile all six parameters, sleepstudy",
        replace(sleepstudy, reml=False),
        ("lme4",),
        "profile",
        SLEEP_TARGETS,
        "none",
        slow=("lme4",),
    ),
)
