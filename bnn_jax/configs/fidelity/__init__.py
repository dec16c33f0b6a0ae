"""The fidelity study: networks small enough for HMC, with one prior for every method."""
