# A classifier for a small labelled set in any language: task-adaptive pretraining, five folds, and a stack
# with a linear model. Nothing is chosen on dev, so its score is a fair one.
#
#   sarto run accurate tasks.main.train=mine.csv
name: accurate

tasks:
  main:
    train: train.csv          # Add `dev` and `test` if you have them. Without `dev`, a tenth of train is held out.

encoders:
  base: {base: FacebookAI/xlm-roberta-base}     # A model of your own language may do better.
  adapted:
    base: base
    pretrain:                 # On the training texts, without their labels. Dev gives the held-out loss.
      task: main
      epochs: 20
      batch_size: 32
      lr: 1e-4
      warmup_ratio: 0.06

finetune:
  encoder: {task: main, encoders: [adapted], folds: 5, epochs: 4, lr: 3e-5}
  ngrams: {task: main, model: linear, linear_c: 0.3}
  linear: {task: main, model: linear}           # The usual baseline, to compare with.

ensembles:                    # The weights and the thresholds are fitted to out-of-fold predictions.
  final: {members: [encoder, ngrams], method: stack, thresholds: true}

report:
  baselines: [linear]
