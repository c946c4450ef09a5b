"""Caches the atlas with and without names, so that its JSON is encoded once for all pages."""

from dataclasses import replace

from keyatlas.core.context import AppContext
from keyatlas.features.visualisation.cache_key import compute_cache_key
from keyatlas.features.visualisation.map.hues import assign_hues
from keyatlas.features.visualisation.map.outline_cache import OutlineCache
from keyatlas.features.visualisation.map.schemas import Atlas, Cluster


class AtlasCache:
    """The anonymous and the named atlas, valid while `get_view_key` is unchanged."""

    def __init__(self, context: AppContext, outlines: OutlineCache) -> None:
        self._context = context
        self._outlines = outlines
        self._entry: tuple[str, Atlas, Atlas] | None = None

    def get_view_key(self) -> str:
        """Return a string that changes with `compute_cache_key` and with any outline."""
        return f"{compute_cache_key(self._context):x}.{self._outlines.get_revision()}"

    def get_atlas(self, *, named: bool) -> Atlas:
        """Return the current atlas, with user names as labels if `named`."""
        view_key, entry = self.get_view_key(), self._entry
        if entry is None or entry[0] != view_key:
            atlas, names = self._outlines.get_atlas(), self._context.config.names
            atlas = replace(atlas, clusters=_add_hues(atlas, entry[1] if entry else None))
            labelled = [replace(cluster, label=names.get(cluster.id)) for cluster in atlas.clusters]
            self._entry = entry = view_key, atlas, replace(atlas, clusters=labelled)
        _, anonymous, with_names = entry
        return with_names if named else anonymous


def _add_hues(atlas: Atlas, previous: Atlas | None) -> list[Cluster]:
    """Return the clusters of `atlas` with hues, keeping those of `previous` for its model."""
    kept = previous.clusters if previous and previous.model_id == atlas.model_id else []
    previous_hues = {cluster.id: cluster.hue for cluster in kept}
    fixed_hues = {
        index: hue
        for index, cluster in enumerate(atlas.clusters)
        if (hue := previous_hues.get(cluster.id)) is not None
    }
    hues = assign_hues([cluster.centre for cluster in atlas.clusters], fixed_hues)
    return [replace(cluster, hue=hue) for cluster, hue in zip(atlas.clusters, hues, strict=True)]
