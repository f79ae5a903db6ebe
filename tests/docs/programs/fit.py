import argparse

parser = argparse.ArgumentParser()
parser.add_argument("--rate", type=float, required=True)
parser.add_argument("--epochs", type=int, default=1)
given = parser.parse_args()
print("loss:", given.rate / given.epochs)
