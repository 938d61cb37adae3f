"""The slow imports that kinds of stage have in common, for `StageKind.imports`. Each is a short step."""

# BERT stands for any family: nearly all that its module imports, the others' do too.
ENCODER = (
    "torch",
    "sarto.jobs.encoders.sentencepiece_bpe",
    "transformers.activations",
    "transformers.masking_utils",
    "transformers.models.bert.modeling_bert",
    "transformers.models.auto.modeling_auto",
    "sarto.jobs.stages.warm_up",
    "sarto.jobs.encoders.packed.bert",
    "sarto.jobs.encoders.packed.modernbert",
    "sarto.jobs.encoders.stock",
)
SCORING = ("scipy.stats", "sklearn.metrics", "sarto.jobs.tasks.predictions", "sarto.jobs.tasks.tallies")
LINEAR = (*SCORING, "sarto.jobs.models.linear")
FINE_TUNING = (*ENCODER, *SCORING, "tensorboardX", "sarto.jobs.stages.trial.training")
PRETRAINING = (*ENCODER, "tensorboardX", "deepspeed", "sarto.jobs.stages.pretrain.training")
