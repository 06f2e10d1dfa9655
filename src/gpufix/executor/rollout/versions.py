"""Fixes exact versions once, so that the last batch gets what the canary proved, whatever is released meanwhile."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from gpufix.components import VERSIONED
from gpufix.executor.bound_planner import Planner
from gpufix.executor.planning import with_offers
from gpufix.model.packages import Offer, component_of, upstream
from gpufix.model.report import Plan
from gpufix.model.snapshot import Snapshot
from gpufix.model.steps import Step, Transaction
from gpufix.model.transactions import Want

Versions = tuple[Want, ...]


def chosen_in(steps: Sequence[Step]) -> Versions:
    """What the resolver picked. Headers and the like follow from each machine instead."""
    chosen = []
    for step in steps:
        if not isinstance(step.change, Transaction):
            continue
        for want in step.change.install:
            if want.version and _component(want) in step.change.replaces:
                chosen.append(want)
    return tuple(chosen)


def releases(versions: Versions) -> frozenset[tuple[str | None, str]]:
    return frozenset(map(_release, versions))


def agree(chosen: Mapping[str, tuple[Hashable, Versions]]) -> dict[str, Versions]:
    """Hosts of one canary group that chose from the same series get what most of them chose, since mirrors lag."""
    ballots: dict[Hashable, Counter[Versions]] = defaultdict(Counter)
    for group, versions in chosen.values():
        ballots[group, _all_series(versions)][versions] += 1
    agreed = {}
    for host, (group, own) in chosen.items():
        ballot = ballots[group, _all_series(own)]
        [(commonest, _)] = ballot.most_common(1)
        fits_already = all(_is_allowed(want, commonest) for want in own)
        agreed[host] = own if fits_already else commonest
    return agreed


def fixed_to(versions: Versions, planner: Planner) -> Planner:
    """A planner to which the repositories seem to offer no other release of these components."""
    if not versions:
        return planner

    def plan(snapshot: Snapshot) -> Plan:
        offers = snapshot.packages.offers
        if offers is None:
            return planner.plan(snapshot)
        allowed = tuple(offer for offer in offers.offers if _is_allowed(offer, versions))
        narrowed = with_offers(snapshot, replace(offers, offers=allowed))
        result = planner.plan(narrowed)
        if all(finding.code != "recipe-unsatisfiable" for finding in result.findings):
            return result
        fixed = " and ".join(f"{component} {release}" for component, release in sorted(releases(versions)))
        note = f"This rollout is fixed to {fixed}, so no other was considered."
        return replace(result, notes=(*result.notes, note))

    return replace(planner, plan=plan)


def _is_allowed(package: Offer | Want, versions: Versions) -> bool:
    rivals = [want for want in versions if _component(want) == _component(package)]
    if not rivals:
        return True
    namesakes = [want.version for want in rivals if want.name == package.name]
    if namesakes:
        return package.version in namesakes
    return _release(package) in releases(versions)


def _component(package: Offer | Want) -> str | None:
    return component_of(package.name, package.version or "")


def _release(package: Offer | Want) -> tuple[str | None, str]:
    return _component(package), upstream(package.version or "")


def _all_series(versions: Versions) -> frozenset[tuple[str | None, str]]:
    """A GPU or a driver can rule out a series, but not a patch."""
    series = set()
    for component, release in releases(versions):
        assert component
        series.add((component, VERSIONED[component].series(release)))
    return frozenset(series)
