# A two-layer student of mBERT and the linear model, on the real Kannada files.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
    test: $SARTO_DATA/dravidian/kannada_offensive_test.csv
corpora:
  unlabelled:
    domains: {test: $SARTO_DATA/dravidian/kannada_offensive_test.csv}
    columns: {text: 1}
    sentences: lines
    held_out: 0
encoders:
  mbert: {base: google-bert/bert-base-multilingual-cased}
  tiny: {base: google/bert_uncased_L-2_H-128_A-2}
finetune:
  base: {task: kannada, encoders: [mbert], max_chars: 300, epochs: 2, batch_size: 32, lr: 6e-5, precision: bf16}
  linear: {task: kannada, model: linear}
ensembles:
  final: {members: [base, linear], method: mean}
distill:
  small: {teacher: final, student: tiny, corpus: unlabelled, max_chars: 300, epochs: 5, lr: 5e-4, label_weight: 0.2}
