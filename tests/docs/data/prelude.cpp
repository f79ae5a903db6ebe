const auto cluster = Cluster::local({.modules = {"tasks.py", "demo.cpp"}, .cpus = 2, .gpus = 1});
const Tensor images = Tensor::of<float>({1, 2, 3, 4});
const std::vector<double> models{1, 2};
