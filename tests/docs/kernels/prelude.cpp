Array<float, 2> inputs(4, 3), outputs(4, 3), errors(4, 2), w(3, 2);
const View<const float, 2> x = inputs, gradient = errors;
const View<float, 2> y = outputs;
const float rate = 0.1F;
