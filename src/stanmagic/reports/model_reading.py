"""For the Model tab: what each statement was taken for, and the Stan that follows from them."""

from markupsafe import Markup

from stanmagic.analysis.factors import Constant, Factor, Likelihood, Opaque, Prior, RowLikelihood
from stanmagic.derived.quantities import Derived
from stanmagic.lang.edits import Edits
from stanmagic.reports import markup
from stanmagic.transforms.replay import readable_replay

_MOST_LISTED = 100


def reading_html(derived: Derived) -> Markup:
    factors = derived.factors
    statements = {id(factor.statement): factor.statement for factor in factors.every}
    rows = [
        [
            f"{statement.location.line} of {statement.location.file}"
            if statement.location.file
            else statement.location.line,
            Markup("<code>{}</code>").format(statement.text + (" ..." if statement.body else "")),
            Markup("<br>").join(dict.fromkeys(map(_meaning, factors.of(statement)))),
        ]
        for statement in list(statements.values())[:_MOST_LISTED]
    ]
    if not rows:
        return Markup()
    parts = [
        markup.heading("What each statement is"),
        markup.table(["Line", "Statement", "Read as"], rows, 3),
    ]
    program = derived.model.program
    if program.before_imputing and program.as_sampled:
        parts = [
            markup.heading("Rewritten to impute"),
            markup.quiet("Your program has not changed. This is what Stan sampled."),
            markup.code(Edits(program.as_sampled.tokens).whole_text().strip()),
            *parts,
        ]
    if wanted := {
        (variable.outcome.name, variable.quantity) for variable in derived.variables.values()
    }:
        replay = readable_replay(factors, wanted)
        if derivable := wanted - replay.lacking.keys():
            parts += [
                markup.heading("Derived from the model block"),
                markup.quiet("You need not write this. It is computed when a check asks for it."),
                markup.code(readable_replay(factors, derivable).text),
            ]
    return markup.joined(parts)


def _meaning(factor: Factor) -> Markup:
    match factor:
        case Prior() if factor.missing_from:
            return Markup("distribution of the missing values of {}").format(factor.missing_from)
        case RowLikelihood():
            return Markup("<b>likelihood</b>: each pass of the loop adds that of one row")
        case Prior():
            return Markup("prior on {}").format(factor.name)
        case Likelihood():
            is_cut = factor.distribution and factor.distribution.is_truncated
            how = ", censored" if factor.censoring else ", truncated" if is_cut else ""
            return Markup("<b>likelihood</b> of {}{}").format(factor.place.variable, how)
        case Opaque():
            return markup.mark("warn") + Markup(" <b>not understood</b>, as {}").format(
                factor.reason
            )
        case Constant() if factor.outcome:
            return Markup("a constant, taken as the Jacobian of {}").format(factor.outcome)
    return Markup("a constant")
