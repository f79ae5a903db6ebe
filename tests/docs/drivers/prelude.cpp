const auto cluster = Cluster::connect("lab");
const Tensor x = Tensor::of<float>({1, 2, 3, 4});
const Tensor images = x;
const Tensor labels = x;
const std::vector<Tensor> xs{x, x};
