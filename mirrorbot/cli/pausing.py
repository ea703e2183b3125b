"""The commands `pause` and `resume`."""

import click

from mirrorbot.cli.common import config_option, example, load_fleet, names_argument, say
from mirrorbot.commands import pause as pausing


@click.command(epilog=example('pause flask --mail --why "Importing old branches"'))
@names_argument
@click.option("--mail", "only_mail", is_flag=True, help="Stop only the delivery of mail.")
@click.option("--why", metavar="TEXT", help="A reason, which `status` shows and the pages do not.")
@config_option
def pause(
    names: tuple[str, ...], only_mail: bool, why: str | None, config_file: str | None
) -> None:
    """Stop syncing, pushing and mail until `resume`.

    It takes the named repositories, or all. Nothing is lost: queued mail waits, and
    the next sync catches up.
    """
    lifted = pausing.pause(load_fleet(config_file), names, "mail" if only_mail else "all", why)
    if only_mail:
        say(f"Paused: the mail of {_in_words(names)}")
    else:
        say(f"Paused: {_in_words(names)}")
    if lifted:
        say("Syncing and pushing go on again.")


@click.command(epilog=example("resume flask"))
@names_argument
@config_option
def resume(names: tuple[str, ...], config_file: str | None) -> None:
    """End a pause, for the named repositories or for all.

    It also ends the pause that `pause_above` makes when there is a flood of mail, and
    that mail is then sent. To discard it, first run `mirrorbot outbox drop --repo NAME`.
    """
    fleet = load_fleet(config_file)
    ended = pausing.resume(fleet, names)
    chosen = set(names)
    undecided = {
        name: visibility.reason
        for name, visibility in fleet.visibilities.items()
        if visibility.state == "undecided" and (not chosen or name in chosen)
    }
    if ended:
        say(f"Resumed: {_in_words(names)}")
    elif not undecided:
        say("Nothing was paused.")
    for name, reason in undecided.items():
        say(f"{name} still waits, which `resume` cannot end: {reason}")
    for each in ended:
        if each.cause == "flood":
            say(f"This ends the pause for a flood: {each.why}")


def _in_words(names: tuple[str, ...]) -> str:
    return ", ".join(names) or "all repositories"
