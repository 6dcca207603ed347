"""Making verbs, their flags and their help. A flag that is not given is None, so the options alone hold defaults."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any

import click

from streamhier.cli.process import import_quickly
from streamhier.core.options.declaring import Declaration
from streamhier.core.options.naming import Option
from streamhier.core.options.verbs import TAKEN

_COMMON = "Common options"
_ALL_OPTIONS = "streamhier.all_options"

Decorator = Callable[[Callable[..., Any]], Any]


class Flag(click.Option):
    def __init__(self, *names: Any, group: str = "General", common: bool = True, **more: Any) -> None:
        super().__init__(*names, **more)
        self.group, self.common = group, common


class Verb(click.Command):
    def __init__(self, *arguments: Any, example: str, **more: Any) -> None:
        super().__init__(*arguments, **more)
        self.example = f"streamhier {self.name} {example}"
        if any(isinstance(one, Flag) and not one.common for one in self.params):
            help = "Show all the options."
            more = {"is_flag": True, "is_eager": True, "expose_value": False, "callback": _show_all_options}
            self.params.append(click.Option(["--help-all"], help=help, **more))

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(f"\n  $ {self.example}\n")
        super().format_help_text(ctx, formatter)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {_COMMON: []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                if not isinstance(parameter, Flag) or parameter.common:
                    groups[_COMMON].append(record)
                elif ctx.meta.get(_ALL_OPTIONS):
                    groups.setdefault(parameter.group, []).append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def _show_all_options(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given:
        context.meta[_ALL_OPTIONS] = True
        click.echo(context.get_help())
        context.exit()


def verb(example: str) -> Decorator:
    """example: the arguments of a typical command."""
    return click.command(cls=Verb, example=example)


def flag(name: str, metavar: str, help: str, *, required: bool = False, common: bool = True, **more: Any) -> Decorator:
    """For a parameter that a verb's function names itself. `more` is as for a Declaration."""
    return _flag(name, Declaration(None, metavar, help, common=common, **more), required=required)


def of_verb(name: str, but: tuple[str, ...] = ()) -> Decorator:
    return of_options({option: declared for option, declared in TAKEN[name].items() if option not in but})


def of_options(options: Mapping[str, Declaration]) -> Decorator:
    """They must include the resources."""

    def apply(command: Callable[..., None]) -> Any:
        @wraps(command)
        def run(**parameters: Any) -> None:
            from streamhier.core.kernels import precompiling

            import_quickly()
            precompiling.enable(parameters["memory"], parameters["workers"])
            command(**parameters)

        for name, declared in reversed(list(options.items())):
            _flag(name, declared)(run)
        return run

    return apply


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _flag(name: str, declared: Declaration, *, required: bool = False) -> Decorator:
    spelling, shown = Option(name).as_flag(), declared.shown or declared.default
    if declared.default is True:
        spelling, shown = f"{spelling}/{Option(name, False).as_flag()}", name
    return click.option(
        spelling,
        name,
        cls=Flag,
        group=getattr(declared.kind, "GROUP", "General"),
        common=declared.common,
        help=declared.help + (f"  [default: {shown}]" if shown is not False and shown not in (None, (), "") else ""),
        metavar=declared.metavar or None,
        callback=partial(_number_or_word, declared.number) if declared.number else None,
        is_flag=not declared.metavar or None,
        multiple=declared.many,
        required=required,
        **{} if required else {"default": None},
    )


def _number_or_word(number: type, context: click.Context, parameter: click.Parameter, value: Any) -> object:
    """The option's class says what is wrong with a word."""
    if isinstance(value, tuple):
        return tuple(_number_or_word(number, context, parameter, one) for one in value)
    with contextlib.suppress(TypeError, ValueError):
        return number(value)
    return value


data = click.argument("data", nargs=-1, required=True)
model = flag("model", "DIR", "The model's folder.", required=True)
encoder = flag("encoder", "NAME|FOLDER", "Where the model's encoder is, if it has moved or is yet to be downloaded.")
force = flag("force", "", "Replace a file that holds other data.")
as_json = click.option("--json", "as_json", cls=Flag, is_flag=True, help="Print the result as JSON.")
