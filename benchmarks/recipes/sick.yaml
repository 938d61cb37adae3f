# SICK: pairs of sentences, with an entailment class and a relatedness score from 1 to 5.
tasks:
  entailment:
    train: $SARTO_DATA/sick/train.tsv
    dev: $SARTO_DATA/sick/dev.tsv
    columns: {text: sentence_A, text_pair: sentence_B, label: entailment}
  relatedness:
    kind: regression
    train: $SARTO_DATA/sick/train.tsv
    dev: $SARTO_DATA/sick/dev.tsv
    columns: {text: sentence_A, text_pair: sentence_B, label: relatedness}
encoders:
  minilm: {base: sentence-transformers/all-MiniLM-L6-v2}
finetune:
  entailment-ngrams: {task: entailment, model: linear, metric: accuracy}
  relatedness-ngrams: {task: relatedness, model: linear}
  entailment: {task: entailment, encoders: [minilm], epochs: 4, lr: 1e-4, head_lr: 1e-3, precision: bf16, metric: accuracy}
  relatedness: {task: relatedness, encoders: [minilm], epochs: 4, lr: 1e-4, head_lr: 1e-3, precision: bf16}
report: {metric: accuracy}
