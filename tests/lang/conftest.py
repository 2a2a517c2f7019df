import pytest

from stanmagic.lang import read_program
from stanmagic.toolchain import stanc


@pytest.fixture
def accepted():
    """Reads a program and has stanc check it, which raises if it is not valid."""

    def read(source):
        program = read_program(source)
        stanc.check(program)
        return program

    return read
