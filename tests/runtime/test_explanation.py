"""Explanations delete each word in turn."""


def test_a_text_that_is_cut_short_is_counted_once(fit, capsys):
    model = fit("naive_bayes", {"tokenizer.max_tokens": 3})
    capsys.readouterr()
    (prediction,) = model.predict("soup and bread for the team", explain=True)
    assert capsys.readouterr().err == "warning: tokenizer.max_tokens cut 1 text short\n"
    assert [word.weight for word in prediction.explanation if word.text in ("for", "the", "team")] == [0, 0, 0]
