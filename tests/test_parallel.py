from conn_mask_rcnn.parallel import map_in_threads


def test_results_keep_their_order():
    assert list(map_in_threads(str, range(1001))) == [str(i) for i in range(1001)]


def test_work_does_not_run_far_ahead_of_the_consumer():
    started = []
    results = map_in_threads(started.append, range(100_000))
    next(results)
    results.close()
    assert len(started) < 500
