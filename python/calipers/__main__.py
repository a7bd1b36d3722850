"""`python -m calipers` describes the installation."""

import argparse

import calipers


def main() -> None:
    argparse.ArgumentParser(prog="python -m calipers", description=__doc__).parse_args()
    print(f"calipers {calipers.__version__}")
    supported = ", ".join(calipers.instruction_sets())
    print(f"instruction set: {calipers.get_instruction_set()} (this machine runs {supported})")
    print("back ends: cpu")
    print(f"threads: {calipers.get_num_threads()}")


if __name__ == "__main__":
    main()
