"""What a stage wrote, to compare byte for byte. Its `record` holds timings, and is left out."""


def published(out):
    files = (
        file for file in out.rglob("*") if file.is_file() and "record" not in file.relative_to(out).parts
    )
    return {str(file.relative_to(out)): file.read_bytes() for file in files}
