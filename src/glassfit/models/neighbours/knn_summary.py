"""The summary of k-NN: the choice of k, and what to know before relying on the model."""

from glassfit.core.summary import Block, Curve, Grid, Line, Note
from glassfit.models.neighbours.knn_explanation import order_count
from glassfit.models.neighbours.knn_fit import KNNClassifierState, KNNState
from glassfit.tables.formatting import format_number


def knn_blocks(state: KNNState, score: str) -> list[Block]:
    """Return the summary. `score` is the name of the leave-one-out score."""
    orders, tuned = order_count(state.rows), len(state.ks_tried) > 1
    facts = (
        ("Neighbours (k)", f"{state.k:,}" + ", chosen by leave-one-out" * tuned),
        (f"Leave-one-out {score}", float(state.scores[state.ks_tried == state.k][0])),
        ("Rows held out in turn", state.rows_left_out),
        ("Shapley values", f"estimated from {orders} column orders" if orders else "exact"),
    )
    note = Note(
        "Every column counts equally in the distance, whether or not it is related to the target. "
        "The model contains its training rows, and its explanations show their labels and targets."
    )
    blocks: list[Block] = [Grid("Fit", (), facts), note]
    if tuned:
        x, line = state.ks_tried.astype(float), Line("leave-one-out", state.scores)
        title = "Error by number of neighbours"
        blocks.append(Curve("k", title, "k", score, x, (line,), state.k, log_x=True))
    if isinstance(state, KNNClassifierState):
        text = (
            f"A pseudocount of {format_number(state.prior_rows)}, divided among the classes as the "
            "training rows are, smooths the probabilities so that they never reach 0 or 1."
            if state.prior_rows
            else "The probabilities are not smoothed, so a value of 0 or 1 does not mean certainty."
        )
        blocks.append(Note(text))
    return blocks
