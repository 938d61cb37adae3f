from sarto.configs.loading.load import load_recipe
from sarto.jobs.reporting.chapter import Fold, Paragraph
from sarto.jobs.stages.report.scores import TaskChapter
from tests.computed_run import computed_run
from tests.synthetic_tasks import task_files


def test_the_report_says_why_a_perfect_model_of_many_classes_has_no_matrix(tmp_path):
    rows = [{"text": f"word{n} " * 3, "label": f"class {n}"} for n in range(41)]
    files = task_files(tmp_path, train=rows * 3, dev=rows)
    (tmp_path / "many.yaml").write_text(
        f"tasks: {{many: {files}}}\nfinetune: {{ngrams: {{task: many, model: linear}}}}"
    )
    run, chapter = computed_run(tmp_path / "runs", load_recipe(tmp_path / "many.yaml")), TaskChapter()
    records = chapter.gather(run)
    [part] = chapter.parts(run, records)
    folds = {block.summary: block.blocks for block in part.blocks if isinstance(block, Fold)}
    by_class, remark = folds["ngrams on dev: details"]
    assert len(by_class.rows) == len(records["many"]["models"][0]["scores"]["dev"]["confusion"]) == 41
    assert remark == Paragraph("No confusion matrix is shown: it made no mistake on any of the 41 classes.")
