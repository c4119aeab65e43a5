"""A stable sample sort: daemons sort the chunks into runs, and then the ranges of each bucket."""

from dataclasses import dataclass

from dask.array import Array
from dask.task_spec import TaskRef

from gpuprim._dtypes import DTYPES
from gpuprim._error import invalid
from gpuprim.dask._exchange import Parcel, exchange, label
from gpuprim.dask._graph import Chunk, Graph
from gpuprim.dask._server import Connect, Server
from gpuprim.dask._splitters import Plan, Sample, plan, sample

# Up to here, a direct exchange has at most five times the tasks of one in stages, which moves every
# value three times.
_MOST_DIRECT = 256
NO_LIMIT = 2**63 - 1


def sort(
    x: Array, *, descending: bool = False, staged: bool | None = None, connect: Connect = None
) -> Array:
    """`Client.sort` of the whole array, in the input's chunks.

    staged: Whether values reach their chunks in three steps, which for many chunks takes far fewer
        tasks than one step does. By default they do if there are more than 256 chunks.
    """
    job = SampleSort(Server(connect), _direction(descending), gives_positions=False)
    graph = Graph(x, job, staged)
    return graph.array("sort", job.buckets(graph, staged), graph.lengths, graph.dtype)


def argsort(
    x: Array, *, descending: bool = False, staged: bool | None = None, connect: Connect = None
) -> Array:
    """The int64 positions that put the whole array in `sort`'s order, in the input's chunks."""
    job = SampleSort(Server(connect), _direction(descending), gives_values=False)
    graph = Graph(x, job, staged)
    return graph.array("argsort", job.buckets(graph, staged), graph.lengths, DTYPES["int64"])


@dataclass(frozen=True)
class SampleSort:
    """Each bucket is values, positions, or a tuple of both. Ranks from `limit` on are left out."""

    server: Server
    descending: bool
    gives_values: bool = True
    gives_positions: bool = True
    limit: int = NO_LIMIT

    def buckets(self, graph: Graph, staged: bool | None, count: int | None = None) -> list[TaskRef]:
        """One for each chunk, and of its length, or only the first `count`."""
        starts = graph.starts() if self.gives_positions else [0] * len(graph.chunks)
        runs = [
            graph.add("run", self._run, chunk, start)
            for chunk, start in zip(graph.chunks, starts, strict=False)
        ]
        samples = [graph.add("sample", _sample, run) for run in runs]
        cuts = graph.add("plan", plan, self.server, self.descending, self.limit, *samples)
        labelled = [graph.add("label", _label, run, i, cuts) for i, run in enumerate(runs)]
        if staged is None:
            staged = len(runs) > _MOST_DIRECT
        return [
            graph.add("bucket", self._bucket, j, cuts, parcel)
            for j, parcel in enumerate(exchange(graph, labelled, count or len(runs), staged))
        ]

    def _run(self, chunk: Chunk, start: int) -> tuple[Chunk, ...]:
        """Gives copies, so that what Dask keeps takes no memory that the daemon shares."""
        gpu = self.server.client()
        if not self.gives_positions:
            return (gpu.sort(chunk, descending=self.descending).copy(),)
        keys = gpu.defer(chunk)
        order = gpu.argsort(keys, descending=self.descending)
        values, positions = gpu.run(gpu.gather(keys, order), order)
        return values.copy(), positions + start

    def _bucket(self, j: int, cuts: Plan, parcel: Parcel) -> Chunk | tuple[Chunk, ...]:
        gpu = self.server.client()
        keys, *positions = parcel.columns
        if not self.gives_positions:
            columns = (gpu.sort(keys, descending=self.descending),)
        else:
            both = gpu.sort_by_key(gpu.defer(keys), positions[0], descending=self.descending)
            columns = gpu.run(both if self.gives_values else both[1:])
        # The parcel is this task's own copy, so its memory can take the results.
        kept = parcel.columns[-len(columns) :]
        for own, column in zip(kept, columns, strict=True):
            own.resize(cuts.lengths[j], refcheck=False)
            own[:] = column[cuts.skips[j] :][: cuts.lengths[j]]
        return kept if len(kept) > 1 else kept[0]


def _direction(descending: object) -> bool:
    if descending not in (False, True):
        raise invalid(f"descending must be True or False; got {descending!r}")
    return bool(descending)


def _sample(run: tuple[Chunk, ...]) -> Sample:
    return sample(run[0])


def _label(run: tuple[Chunk, ...], i: int, cuts: Plan) -> Parcel:
    return label(run, i, cuts.begins[i], cuts.ends[i])
