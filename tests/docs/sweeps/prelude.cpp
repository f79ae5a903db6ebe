const auto cluster = Cluster::local({.modules = {"mlp.cpp"}});
