# What building and checking the wheels share.

# A wheel has an adapter for each of these: every release on PyPI from the oldest that we take.
torch_releases=(2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 2.15.0 2.16.0)
# There is a wheel for each of these. The last uses the stable ABI, and serves later ones too.
pythons=(3.11 3.12)

machine=$(uname -m)
conda_platform=linux-${machine/x86_64/64}
triple=$machine-conda-linux-gnu
tools=$PWD/build/wheels/tools

# tool NAME PACKAGE...: installs packages of conda-forge in $tools/NAME, unless they are there.
tool() {
  local prefix=$tools/$1
  [[ -f $prefix/request && $(<"$prefix/request") == "$*" ]] && return
  rm -rf "$prefix"
  micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$prefix" "${@:2}"
  echo "$*" >"$prefix/request"
}

# The C++ runtime of the oldest systems with glibc 2.28, such as RHEL 8 and Debian 10.
old_runtime() { tool runtime libstdcxx-ng=8 libgcc-ng=8; }
