import callsign

with callsign.Cluster.connect() as cluster:
    print(cluster.submit("train", 0.1).result())
