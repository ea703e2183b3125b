"""Notes down why each reader does or does not get a mail for each commit of a sync."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from mirrorbot.config import Repo
from mirrorbot.config.routes import Route
from mirrorbot.model import BRANCHES, Push
from mirrorbot.routing.rules import ASF_YAML, Audience, Rule, push_event
from mirrorbot.routing.selection import Selection, Selector, follows
from mirrorbot.store.decisions import Covers, Decision, Form, Setting, Verdict
from mirrorbot.store.outbox import MAILDIR
from mirrorbot.store.pushes import MOST_ROWS

_MOST_OTHER_ROUTES = 10  # more routes for other repositories than this share one decision
_LONGEST_VALUE = 200  # characters of a setting's value that are kept


class _Outcome(NamedTuple):
    """A verdict without its recipients: a form of mail, and the settings that have led to it."""

    form: Form
    settings: tuple[Setting, ...] = ()

    def verdict_for(self, recipients: tuple[str, ...]) -> Verdict:
        return Verdict(recipients, self.form, self.settings)


_KNOWN = _Outcome("known")
_CommitsByOutcome = dict[_Outcome, list[str]]


class Treatment(Struct, frozen=True):
    """The form of mail that one audience has got for one push."""

    selection: Selection
    form: Form
    repeats: frozenset[str] = frozenset()  # the commits that `skip_same_patches` has left out


class Recorder:
    """Collects the `decisions` of one sync. Its pushes must be numbered."""

    def __init__(self, repo: Repo, rules: Sequence[Rule], pushes: Sequence[Push]) -> None:
        self.decisions: list[Decision] = []
        self._repo = repo
        self._rules = rules
        self._pushes = pushes
        # Where the operator finds each route. The repository's own `to` needs no place.
        self._places = {rule.route: rule.origin for rule in rules if rule.origin != "to"}
        self._runs: dict[tuple[Covers, Verdict], Decision] = {}  # those that `_add` may extend
        self._settings: dict[tuple[Route, str], Setting] = {}  # a cache for `_setting`

    def note_left_out(self, readers: Sequence[Audience], *, is_private: bool) -> None:
        """Note who gets no mail about this repository at all, and why."""
        if not self._repo.notify:
            self._filter_all_pushes(Setting("notify", "false"))
            return
        if is_private:
            self._filter_all_pushes(Setting("private", "true"))
        if not readers:  # no recipient is configured
            self._filter_all_pushes(Setting("to"))
        self._note_excluded_rules(readers)

    def _note_excluded_rules(self, readers: Sequence[Audience]) -> None:
        """Note each address that gets nothing because its rule does not serve this repository."""
        served = {address for audience in readers for address in _recipients(audience)}
        excluded = [(rule, self._excluding_key(rule)) for rule in self._rules if rule.excluded]
        for_other_repos = sum(1 for _, key in excluded if key == "repos")
        if for_other_repos > _MOST_OTHER_ROUTES:
            excluded = [(rule, key) for rule, key in excluded if key != "repos"]
            self._filter_all_pushes(Setting("repos", place=f"{for_other_repos:,} routes"))
        for rule, key in excluded:
            left_out = tuple(each.email for each in rule.route.to if each.email not in served)
            if not left_out:
                continue
            if key == "private":  # a key of the repository, and not of the route
                self._filter_all_pushes(Setting(key, "true"), left_out)
            else:
                self._filter_all_pushes(self._setting(rule.route, key), left_out)

    def _excluding_key(self, rule: Rule) -> str:
        """Name the config key that keeps an excluded rule from serving this repository."""
        if rule.origin == ASF_YAML:
            return "private"
        return "include_private" if rule.route.covers_repo(self._repo.name) else "repos"

    def note_bare(self, audience: Audience) -> None:
        """Note that an audience has got only minimal mail, for the refs that its routes take."""
        for push in self._pushes:
            if audience.routes_taking(push.update.ref):
                self._add(push, "all", Verdict(_recipients(audience), "minimal"))
            else:
                self._note_ref_not_taken(audience, push)

    def note(self, audience: Audience, selector: Selector, treated: Iterable[Treatment]) -> None:
        """Note what an audience has got of each push, once all its mail is written."""
        treatments = {each.selection.push.update.number: each for each in treated}
        for push in self._pushes:
            if not audience.routes_taking(push.update.ref):
                self._note_ref_not_taken(audience, push)
                continue
            treatment = treatments.get(push.update.number)  # none: `paths` left nothing to tell
            if treatment and push.ref_type != "branch":
                self._note_tag(audience, push, treatment)
            self._note_commits(audience, selector, push, treatment)

    def _note_ref_not_taken(self, audience: Audience, push: Push) -> None:
        """Note the key by which each of an audience's routes refuses a push's ref."""
        ref = push.update.ref
        settings = tuple(self._setting(each, _key_against(each, ref)) for each in audience.routes)
        self._add(push, "all", Verdict(_recipients(audience), "filtered", settings))

    def _note_tag(self, audience: Audience, push: Push, treatment: Treatment) -> None:
        """Note what an audience has got of a tag itself. `max_commit_mails` has no say here."""
        if treatment.form in ("overview", "digest"):
            outcome = self._with_limit(treatment.form)
        else:
            outcome = _Outcome("own mail")
        self._add(push, "tag", outcome.verdict_for(_recipients(audience)))

    def _note_commits(
        self, audience: Audience, selector: Selector, push: Push, treatment: Treatment | None
    ) -> None:
        """Note what an audience has got of each commit that a push adds to its ref."""
        offered = self._offered(audience, treatment) if treatment else {}
        labelled: dict[str, _CommitsByOutcome] = {"new": {}, "add": {}}
        for label, commit in push.rows:
            if label not in labelled:
                continue
            if commit in offered:
                outcome = offered.pop(commit)
            else:
                outcome = self._passed_over(audience, selector, push.update.ref, commit)
            labelled[label].setdefault(outcome, []).append(commit)

        # The rest were on another branch already, so the push log has no row for them. They are
        # new to an audience that does not follow that branch.
        unlabelled: _CommitsByOutcome = {}
        for commit, outcome in offered.items():
            unlabelled.setdefault(outcome, []).append(commit)

        recipients = _recipients(audience)
        self._add_groups(push, "new", recipients, labelled["new"])
        self._add_groups(push, "add", recipients, labelled["add"])
        self._add_groups(push, "unlabelled", recipients, unlabelled)

    def _offered(self, audience: Audience, treatment: Treatment) -> dict[str, _Outcome]:
        """Return the outcome for each commit that is new to an audience."""
        selection, form = treatment.selection, treatment.form
        new = selection.push.new_commits
        outcomes = dict.fromkeys(new, self._with_limit(form))
        if form == "combined":
            outcomes[new[0]] = _Outcome("own mail")  # the others are clean merges on top of it
        elif form in ("own mail", "summary"):
            routes = audience.routes_taking(selection.push.update.ref)
            merges = outcomes.keys() - selection.commits
            outcomes |= dict.fromkeys(merges, self._skipped(routes, "skip_clean_merges"))
            outcomes |= dict.fromkeys(treatment.repeats, self._skipped(routes, "skip_same_patches"))
        return outcomes

    def _with_limit(self, form: Form) -> _Outcome:
        """Return a form with the limit that has led to it, if one has."""
        if form == "summary":
            return _Outcome(form, (Setting("max_commit_mails", str(self._repo.max_commit_mails)),))
        if form == "overview":
            return _Outcome(form, (Setting("max_ref_mails", str(self._repo.max_ref_mails)),))
        return _Outcome(form)

    def _skipped(self, routes: Sequence[Route], key: str) -> _Outcome:
        """Return the outcome of a commit that is skipped by those routes that have this key set."""
        settings = tuple(self._setting(route, key) for route in routes if getattr(route, key))
        return _Outcome("filtered", settings)

    def _passed_over(
        self, audience: Audience, selector: Selector, ref: str, commit: str
    ) -> _Outcome:
        """Say why a commit of a push is not new to an audience."""
        settings = []
        for route in audience.routes:
            if not follows(route, ref):
                settings.append(self._setting(route, _key_against(route, ref)))
            elif not selector.matches_paths(route, commit):
                settings.append(self._setting(route, "paths"))
            else:
                return _KNOWN
        return _Outcome("filtered", tuple(settings))

    def _setting(self, route: Route, key: str) -> Setting:
        """Return a key of a route with its present value, shortened if it is long."""
        if (route, key) not in self._settings:
            value = getattr(route, key)
            text = json.dumps(value, ensure_ascii=False) if value else ""
            if len(text) > _LONGEST_VALUE:
                text = text[:_LONGEST_VALUE] + "..."
            self._settings[route, key] = Setting(key, text, self._places.get(route, ""))
        return self._settings[route, key]

    def _add_groups(
        self,
        push: Push,
        covers: Covers,
        recipients: tuple[str, ...],
        by_outcome: _CommitsByOutcome,
    ) -> None:
        """Add one decision for the commonest outcome of a label, and list the exceptions.

        If an exception has too many commits to list, the label is noted as "unrecorded" instead.
        """
        number = push.update.number or 0
        outcomes = sorted(by_outcome, key=lambda outcome: len(by_outcome[outcome]))
        general = None
        # Unlabelled commits are all listed, since nothing else tells which they are.
        if outcomes and covers != "unlabelled":
            general = outcomes.pop()  # the commonest
        if any(len(by_outcome[outcome]) > MOST_ROWS for outcome in outcomes):
            general = _Outcome("unrecorded")
        if general:
            self._add(push, covers, general.verdict_for(recipients))
        for outcome in outcomes:
            commits = tuple(by_outcome[outcome])
            if len(commits) <= MOST_ROWS:
                verdict = outcome.verdict_for(recipients)
                self.decisions.append(Decision(number, number, "listed", verdict, commits))

    def _add(self, push: Push, covers: Covers, verdict: Verdict) -> None:
        """Add a decision, or extend an equal one that ends at the previous push."""
        number = push.update.number or 0
        run = self._runs.get((covers, verdict))
        if run and run.last_push == number - 1:
            run.last_push = number
        else:
            self._runs[covers, verdict] = Decision(number, number, covers, verdict)
            self.decisions.append(self._runs[covers, verdict])

    def _filter_all_pushes(self, setting: Setting, recipients: tuple[str, ...] = ()) -> None:
        """Add that a setting keeps the whole sync from these recipients, or from all others."""
        numbers = [push.update.number or 0 for push in self._pushes]
        verdict = Verdict(recipients, "filtered", (setting,))
        self.decisions.append(Decision(min(numbers), max(numbers), "all", verdict))


def _recipients(audience: Audience) -> tuple[str, ...]:
    """Return an audience's addresses as the outbox has them."""
    return tuple(address.email for address in audience.addresses) or (MAILDIR,)


def _key_against(route: Route, ref: str) -> str:
    """Name the key that keeps a ref, or the commits that a tag brings, from a route."""
    if not route.takes(push_event(ref)):
        # Without `events`, a route takes all pushes, except that one with `paths` takes no tags.
        return "events" if route.events else "paths"
    if ref.startswith(BRANCHES) or route.takes("commits"):
        return "branches"
    return "events"
