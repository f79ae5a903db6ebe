mkdir 'my libs'
echo 'double solve(double x) { return x; }' | c++ -x c++ -shared -fPIC -o 'my libs/libsolver.so' -
