"""Adds to a request what its model needs: a release, a Keras, and packages for its ops and layers."""

import os
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from tfenv.findings import Finding, info
from tfenv.profiles.companions import LEGACY_KERAS, overlap
from tfenv.profiles.model import Kind
from tfenv.projects.models import mismatches
from tfenv.projects.models.providers import providers_of
from tfenv.projects.models.releases import (
    WITH_KERAS_2,
    WITH_KERAS_3,
    is_keras_2,
    is_keras_3,
    matching,
    open_releases,
    saved_by,
)
from tfenv.resolver.packages import name_of, parse_line
from tfenv.resolver.parsed_request import join_specifiers, parse_request
from tfenv.runtime.request import FolderRequest
from tfenv.util.package_lines import PackageLine
from tfenv.util.versions import minor
from tfenv.util.wording import listing
from tfenv.verifier.trained_model import TrainedModel


def with_model(request: FolderRequest) -> FolderRequest:
    """The request with what its model needs. The user's own pins, and a binding's release, are never overruled."""
    if not request.build.model:
        return request
    request = request.with_build(model=os.fspath(request.build.model), model_packages=())
    return _Needs(request, read_model_at(Path(request.build.model or ""))).added_to_request()


def read_model_at(path: Path) -> TrainedModel:
    from tfenv.projects.models.reading import read_model  # protobuf would slow every deploy that has no model

    return read_model(path)


class _Needs:
    """Narrows the open releases, need by need."""

    def __init__(self, request: FolderRequest, model: TrainedModel) -> None:
        self.request = request
        self.model = model
        self.parsed = parse_request(request.build)
        self.releases = open_releases(self.parsed)
        self.is_in_catalog = bool(self.releases)  # if not, the resolver refuses, or the user knows better
        self.limits: list[str] = []
        self.packages: list[str] = []
        self.env: dict[str, str] = {}
        self.reasons: list[str] = []
        self.warnings: list[Finding] = []

    def added_to_request(self) -> FolderRequest:
        has_python = self.parsed.kind is Kind.PYTHON
        if not has_python:
            mismatches.check_c_api(self.request, self.parsed, self.model)
        self._add_providers()
        if is_keras_3(self.model):
            self._add_keras_3()
        else:
            self._keep_from_older_releases()
        if is_keras_2(self.model) and has_python:
            self._add_keras_2()
        note = info("model-read", f"{self.model.name} is {self.model.description}", " ".join(self.reasons))
        return replace(
            self.request.with_build(model_packages=self._lines()),
            env=self.env | self.request.env,
            notes=(*self.request.notes, note, *self.warnings),
            model_path=self.model.path,
        )

    def _lines(self) -> tuple[str, ...]:
        # A line for TensorFlow would take the place of a binding's own choice.
        if self.limits and not self.parsed.binding_limits_release:
            return (f"tensorflow{join_specifiers(*self.limits)}", *self.packages)
        return tuple(self.packages)

    def _narrow(self, specifier: str) -> bool:
        """Limits the release, if that leaves any."""
        left = matching(self.releases, specifier)
        if left:
            self.releases = left
            self.limits.append(specifier)
        return bool(left)

    def _require(self, specifier: str, why: str) -> None:
        if not self._narrow(specifier) and self.is_in_catalog:
            raise mismatches.no_release(self.request, self.parsed, self.model, specifier, why)
        self.reasons.append(why)

    def _users_lines(self, name: str) -> list[PackageLine]:
        return [line for line in self.parsed.packages.lines if name_of(line) == name]

    def _users_specifier(self, name: str) -> SpecifierSet:
        constraints = [line for line in map(parse_line, self.parsed.constraints) if name_of(line) == name]
        return SpecifierSet(join_specifiers(*(line.specifier for line in (*self._users_lines(name), *constraints))))

    def _add(self, name: str, specifier: str = "") -> None:
        if self._users_specifier(name) or any(line.location for line in self._users_lines(name)):
            specifier = ""
        if specifier or not self._users_lines(name):
            self.packages.append(name + specifier)

    def _add_providers(self) -> None:
        for provider in providers_of(self.model):
            why = f"It uses {listing(provider.used_by(self.model)[:3])}, from {provider.package or provider.module}."
            if provider.tensorflow:
                self._require(provider.tensorflow, why)
            else:
                self.reasons.append(why)
            if provider.package:
                self._add(provider.package)

    def _keep_from_older_releases(self) -> None:
        release = saved_by(self.model)
        if release and not self._narrow(f">={release}") and self.is_in_catalog:
            self.warnings.append(mismatches.saved_by_newer(self.parsed, self.model, self.releases[-1]))

    def _add_keras_3(self) -> None:
        self._require(WITH_KERAS_3, "It needs Keras 3, which TensorFlow has from 2.16 on.")
        # Each minor release adds keys to the layers' configurations, which earlier ones refuse.
        self._add("keras", f">={minor(self.model.keras or '3')}")

    def _add_keras_2(self) -> None:
        wants_legacy = self.request.env.get(LEGACY_KERAS) == "1"
        has_later = bool(matching(self.releases, WITH_KERAS_3))
        if not overlap(str(self._users_specifier("keras")), "<3") and not self._users_lines("tf-keras"):
            self.reasons.append("Your requirements ask for Keras 3, which loads only some models of Keras 2.")
        elif not (has_later and (wants_legacy or self._users_lines("tf-keras"))) and self._narrow(WITH_KERAS_2):
            self.reasons.append("It needs Keras 2, which TensorFlow has up to 2.15.")
        elif self._narrow(WITH_KERAS_3):
            self._add("tf-keras")
            self.env[LEGACY_KERAS] = "1"
            self.reasons.append(f"It needs Keras 2. From 2.16 on, {LEGACY_KERAS}=1 makes tf.keras that, from tf-keras.")
