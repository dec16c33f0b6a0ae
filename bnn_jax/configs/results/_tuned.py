"""The winners of the two tuning sweeps, where they differ from the defaults. docs/results.md lists every trial."""

FASHION = {
    "map": {"learning_rate": 0.000333},
    "mc_dropout": {"rate": 0.5},
    "bbb_local": {"learning_rate": 0.000333},
    "vmg": {"learning_rate": 0.000333},
    "psgld": {"learning_rate": 0.000167},
}

DIGITS = {
    "mc_dropout": {"learning_rate": 0.003},
    "psgld": {"learning_rate": 0.005},
    "sghmc": {"learning_rate": 0.03},
    "laplace": {"learning_rate": 0.003},
    "swag": {"learning_rate": 0.001},
}
DIGITS_FAN_IN = {"methods.bbb_local.learning_rate": 0.000333}
