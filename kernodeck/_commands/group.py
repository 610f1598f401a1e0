"""The group of commands. Each has a package here, loaded only when it is used."""

from importlib import import_module

import click

from kernodeck._version import __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMMANDS = (
    "check",
    "fix",
    "explain",
    "envs",
    "devices",
    "health",
    "serve",
    "fleet",
    "burn",
    "run",
    "attach",
    "diff",
)
DEFAULT = "check"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"kernodeck._commands.{cmd_name}.cli").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = ("-h", "--help", "--version")
        if not args or (args[0].startswith("-") and args[0] not in own):
            args = args if ctx.resilient_parsing and not args else [DEFAULT, *args]
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from kernodeck._terminal.command_hints import hint_for

            if hint := hint_for(args):
                ctx.fail(f"No such command {args[0]!r}.\n{hint}")
        return super().resolve_command(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        default = self.get_command(ctx, DEFAULT)
        assert default
        return super().shell_complete(ctx, incomplete) + default.shell_complete(ctx, incomplete)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_options(ctx, formatter)
        default = self.get_command(ctx, DEFAULT)
        assert default
        records = (parameter.get_help_record(ctx) for parameter in default.params)
        with formatter.section(f"Options of {DEFAULT}, the default command"):
            formatter.write_dl([record for record in records if record])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="kernodeck %(version)s")
def root() -> None:
    """Find out why PyTorch cannot use the GPU, and get one next step.

    \b
    Examples:
      kernodeck                         check this project's Python
      kernodeck --python ~/env          check another one
      kernodeck fix                     mend its packages, after asking
      kernodeck fix -- app.py           make a program work
      kernodeck run -- python train.py  watch a job
      kernodeck explain train.log       find the cause in a log
      kernodeck --format markdown       a report that is safe to post
    """
