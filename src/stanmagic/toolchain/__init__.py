"""Installs CmdStan and a C++ compiler, compiles programs, and caches the executables."""
