# Folds, a stack, thresholds, calibration and averaged weights on the real Kannada files, with a two-layer BERT.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
encoders:
  tiny: {base: google/bert_uncased_L-2_H-128_A-2}
finetune:
  ngrams: {task: kannada, model: linear}
  seeds: {task: kannada, encoders: [tiny], lr: 5e-4, max_chars: 150, seeds: [1, 2, 3], average: true}
  folded: {task: kannada, encoders: [tiny], lr: 5e-4, max_chars: 150, folds: 3, average: true}
ensembles:
  final: {members: [folded, ngrams], method: stack, calibrate: true}
  rare: {members: [folded, ngrams], method: stack, thresholds: macro_f1}
