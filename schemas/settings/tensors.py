"""Defines the settings of the `row_jet` and `gdn_verify` stages."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from .stage import FilePath, Settings, StageSettings, TableName, Text, as_list

Size = Annotated[int, Field(gt=0)]
Threads = Annotated[int, Field(gt=0, le=4096)]
Positive = Annotated[float, Field(gt=0, le=1e150, allow_inf_nan=False)]


class TensorSource(Settings):
    path: FilePath | None = None
    table: TableName | None = None
    name: Text | None = None
    """Of the tensor or column; by default, that of the setting."""

    @model_validator(mode="after")
    def _is_one_place(self) -> Self:
        if (self.path is None) == (self.table is None):
            raise ValueError("give either the `path` of a file or another stage's `table`")
        return self


def _as_source(value: Any) -> Any:
    return value if isinstance(value, dict | TensorSource) else {"path": value}


Tensor = Annotated[TensorSource, BeforeValidator(_as_source)]


def _streamable(path: Path) -> Path:
    if path.suffix.lower() not in (".safetensors", ".parquet"):
        raise ValueError(f"end `{path.name}` in .safetensors or .parquet, to say what to write")
    return path


class RowJetSettings(StageSettings):
    logits: Tensor
    decoded: Tensor
    weights: Tensor | None = None
    residuals: Tensor | None = None
    targets: Tensor | None = None
    inv_tau: Positive = 1.0
    emit: Literal["channels", "gauss_newton", "fit"] = "channels"
    steps: Annotated[int, Field(gt=0, le=10_000)] | None = None
    path: Annotated[FilePath, AfterValidator(_streamable)] | None = None
    chunk_rows: Size | None = None
    threads: Threads | None = None

    @model_validator(mode="after")
    def _uses_what_it_is_given(self) -> Self:
        if self.residuals and self.targets:
            raise ValueError("`targets` stands in for `residuals`; keep one")
        if self.emit == "channels" and (self.residuals or self.targets):
            raise ValueError("the channels take no residuals or targets; add `emit: gauss_newton`")
        if self.emit == "fit" and not self.targets:
            raise ValueError("`emit: fit` needs the `targets` to fit")
        if self.emit != "fit" and self.steps:
            raise ValueError("only `emit: fit` takes `steps`")
        return self


class GdnLayerSettings(Settings):
    path: FilePath | None = None
    """Holds each of the six required tensors that has no setting of its own."""
    x: Tensor | None = None
    a: Tensor | None = None
    b: Tensor | None = None
    conv_weight: Tensor | None = None
    A_log: Tensor | None = None
    dt_bias: Tensor | None = None
    state: Tensor | None = None
    window: Tensor | None = None
    key_heads: Size = 16
    value_heads: Size = 32
    key_dim: Size = 128
    value_dim: Size = 128

    @model_validator(mode="after")
    def _has_every_tensor(self) -> Self:
        for name in ("x", "a", "b", "conv_weight", "A_log", "dt_bias"):
            if self.path is None and getattr(self, name) is None:
                raise ValueError(f"give `{name}`, or the `path` of a file that holds it")
        if (self.state is None) != (self.window is None):
            raise ValueError("a sequence starts from both a `state` and a `window`; give both")
        return self


class GdnVerifySettings(StageSettings):
    rounds: TableName
    layers: Annotated[list[GdnLayerSettings], BeforeValidator(as_list), Field(min_length=1)]
    mode: Literal["lazy", "eager", "snapshot"] = "lazy"
    capacity: Annotated[int, Field(ge=4, le=64)] = 8
    allow_rounding: bool = False
    threads: Threads | None = None
