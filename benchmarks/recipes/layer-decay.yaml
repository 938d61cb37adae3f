# Layer-wise decay and averaged weights on SICK's entailment, with a six-layer encoder.
tasks:
  entailment:
    train: $SARTO_DATA/sick/train.tsv
    dev: $SARTO_DATA/sick/dev.tsv
    columns: {text: sentence_A, text_pair: sentence_B, label: entailment}
encoders:
  minilm: {base: sentence-transformers/all-MiniLM-L6-v2}
finetune:
  plain: {task: entailment, encoders: [minilm], seeds: [1, 2, 3], average: true, metric: accuracy, lr: 1e-4, head_lr: 1e-3}
  decayed:
    {task: entailment, encoders: [minilm], seeds: [1, 2, 3], average: true, metric: accuracy, lr: 2e-4, head_lr: 1e-3, layer_decay: 0.8}
report: {metric: accuracy, baselines: [plain]}
