"""The lines of a formula's program, to which each of its terms adds."""

from dataclasses import dataclass, field


@dataclass
class StanParts:
    functions: list[str] = field(default_factory=list)
    data: list[str] = field(default_factory=list)
    transformed_data: list[str] = field(default_factory=list)
    parameters: list[str] = field(default_factory=list)
    transformed_parameters: list[str] = field(default_factory=list)
    priors: list[str] = field(default_factory=list)
    likelihood: list[str] = field(default_factory=list)
    generated_quantities: list[str] = field(default_factory=list)

    def text(self, comment: str) -> str:
        """Return the program, under a comment that may be any text."""
        blocks = {
            "functions": self.functions,
            "data": list(dict.fromkeys(self.data)),  # Several terms may read the same data.
            "transformed data": self.transformed_data,
            "parameters": self.parameters,
            "transformed parameters": self.transformed_parameters,
            "model": self.priors + self.likelihood,
            "generated quantities": self.generated_quantities,
        }
        texts = ["\n".join(block(name, lines)) for name, lines in blocks.items() if lines]
        printable = "".join(c if c.isprintable() else " " for c in " ".join(comment.split()))
        return "\n".join([f"// {printable}", *texts, ""])


def block(header: str, lines: list[str]) -> list[str]:
    """Return the lines in braces, indented, after a header such as `for (n in 1:N)`."""
    inside = [f"  {part}".rstrip() for line in lines for part in line.split("\n")]
    return [f"{header} {{", *inside, "}"]


def total(summands: list[str]) -> str:
    """Return the sum, with a line for each part if it is long."""
    return (" + " if len(" + ".join(summands)) < 70 else "\n    + ").join(summands)
