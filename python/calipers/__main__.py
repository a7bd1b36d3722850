"""`python -m calipers` describes the installation."""

import argparse

import calipers

from ._installation import CUDA_OBSTACLE, LIBRARIES


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m calipers", description=__doc__)
    folders = parser.add_mutually_exclusive_group()
    for option, folder, use in (
        ("--cmake-dir", LIBRARIES / "cmake" / "calipers", "calipers_DIR"),
        ("--pkg-config-dir", LIBRARIES / "pkgconfig", "PKG_CONFIG_PATH"),
    ):
        folders.add_argument(
            option,
            dest="folder",
            action="store_const",
            const=folder,
            help=f"print a value for {use}",
        )
    if chosen := parser.parse_args().folder:
        print(chosen)
        return
    print(f"calipers {calipers.__version__}")
    supported = ", ".join(calipers.instruction_sets())
    print(f"instruction set: {calipers.get_instruction_set()} (this machine runs {supported})")
    print(f"back ends: {', '.join(calipers.backends())}")
    if obstacle := CUDA_OBSTACLE.read_text():
        print(f"built without CUDA: {obstacle}")
    print(f"threads: {calipers.get_num_threads()}")


if __name__ == "__main__":
    main()
