# The linear model's regularisation, chosen out of fold for the preset `accurate`.
tasks:
  kannada:
    train: $SARTO_DATA/dravidian/kannada_offensive_train.csv
    dev: $SARTO_DATA/dravidian/kannada_offensive_dev.csv
    test: $SARTO_DATA/dravidian/kannada_offensive_test.csv
  malayalam:
    train: $SARTO_DATA/dravidian/mal_full_offensive_train.csv
    dev: $SARTO_DATA/dravidian/mal_full_offensive_dev.csv
    test: $SARTO_DATA/dravidian/mal_full_offensive_test.csv
  tamil:
    train: $SARTO_DATA/dravidian/tamil_train_derived.tsv
    dev: $SARTO_DATA/dravidian/tamil_offensive_full_dev.csv
    test: $SARTO_DATA/dravidian/tamil_offensive_full_test.csv
finetune:
  kannada-usual: {task: kannada, model: linear, folds: 5}
  kannada-1: &tuned {task: kannada, model: linear, folds: 5, thresholds: true}
  kannada-03: {<<: *tuned, linear_c: 0.3}
  kannada-01: {<<: *tuned, linear_c: 0.1}
  malayalam-usual: {task: malayalam, model: linear, folds: 5}
  malayalam-1: {<<: *tuned, task: malayalam}
  malayalam-03: {<<: *tuned, task: malayalam, linear_c: 0.3}
  malayalam-01: {<<: *tuned, task: malayalam, linear_c: 0.1}
  tamil-usual: {task: tamil, model: linear, folds: 5}
  tamil-1: {<<: *tuned, task: tamil}
  tamil-03: {<<: *tuned, task: tamil, linear_c: 0.3}
  tamil-01: {<<: *tuned, task: tamil, linear_c: 0.1}
report:
  baselines: [kannada-usual, malayalam-usual, tamil-usual]
