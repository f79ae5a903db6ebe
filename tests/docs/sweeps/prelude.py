import callsign


def initial_weights(seed):
    return 1.0 + seed


def train_one_epoch(state, rate):
    return {"epoch": state["epoch"] + 1, "weights": state["weights"] * (1 - rate)}


def loss_of(state):
    return state["weights"] ** 2


def measure(rate):
    return (rate - 0.3) ** 2


config = {
    "method": "bayes",
    "metric": {"name": "loss"},
    "parameters": {"rate": {"min": 0.0, "max": 1.0}},
}
cluster = callsign.Cluster.local([__file__, "mlp.cpp"], cpus=1)
assert cluster.submit("net.train", rate=0.5, epochs=2).result() == 1 / 16
