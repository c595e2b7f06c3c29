//! A use of each operator, on the operands that `source` defines.

/// Statements that leave a tensor in `y`.
pub fn all() -> impl Iterator<Item = String> {
    let applied = |names: &'static str, operands: &'static str| {
        names.split_whitespace().map(move |name| format!("y = {name}({operands})"))
    };
    let written = SAMPLES.lines().filter(|line| !line.is_empty()).map(|line| {
        if line.starts_with("y") { line.replace("; ", "\n") } else { format!("y = {line}") }
    });
    applied(OF_ANY, "a")
        .chain(applied(OF_POSITIVES, "p"))
        .chain(applied(OF_PAIRS, "p, v"))
        .chain(applied(OF_LIKE_PAIRS, "p, a"))
        .chain(applied(ALONG_AN_AXIS, "t, axis=1"))
        .chain(written)
}

const OF_ANY: &str = "
    negative positive abs relu square exp expm1 sin cos tan tanh sigmoid erf array float64 double
    sum prod max min mean var std norm logsumexp cumsum cumprod transpose flatten flip tril triu diag
    Negative Abs Relu Sqr Sin Cos Exp Tanh Sigmoid LeakyRelu Elu Softplus Copy Alias Transpose
    SumElements AveragedLoss Softmax Normalize Flatten FlattenToVec ReduceFrontSum ReduceBackSum";
const OF_POSITIVES: &str = "sqrt rsqrt log log1p Sqrt Rsqrt Log";
const OF_PAIRS: &str = "
    add subtract multiply divide mod fmod power atan2 maximum minimum logaddexp chain matmul dot outer";
const OF_LIKE_PAIRS: &str = "Add Sub Mul Div Pow Sum Max Min Mean DotProduct";
const ALONG_AN_AXIS: &str = "
    sum prod max min mean var std norm logsumexp softmax log_softmax cumsum cumprod sort Softmax";

const SAMPLES: &str = r#"
p ** 2.5 + a ** 3 + 2 ** a + a ** 0
floor(a) * a + ceil(a) + round(a) + sign(a) * b + floor_divide(a, p) + Floor(a) * Ceil(b) * Sign(a)
clip(a, -0.5, p - 0.6) + Clip(b, min=-0.3, max=0.4)
where(a > 0, b * s, v) + Where(a > 0, b, p) + Conditional(v[:2] > 0, a, b)
prod(t, axis=(0, 2)) * max(t, axis=(0, 2)) + sum(t, axis=(0, 2), keepdims=True)
prod(v * [1, 0, 1]) + cumprod(w * [0, 1, 1]) + prod(a - stop_gradient(a * 0), axis=0)
astype(a, float64) * full([3], s) + full_like(a, s) + linspace(s, v[0], 3)
swapaxes(t, 0, 2) * moveaxis(t, 0, 2)[0, :, None]
broadcast_to(expand_dims(v, 1), [2, 3, 4]) * squeeze(t[:1])
stack([v, w * s, ones(3, float64)], axis=1) @ concatenate([m, a.T, v[:, None]], axis=1)
split(t, 2, axis=2)[1] * tile(v[:, None], [1, 2]) + roll(a, k, axis=1)[..., None]
pad(a, 1) + pad(b, 1, mode="reflect")
diag(v, 1) @ t[0].T
topk(a, 2)[0] * take_along_axis(b, argsort(a)[:, :2], axis=1)
t[:, at] * t[k % 2, :, None, ::-1][:, 0] + t[at % 2, :, at][:, :1]
t[at % 2, :, [0, 3, 3]] + t[1, :, at] + m[k] + eye(3)[k] + t[:, [1, 0], [3, 3]][0, 0]
sum(a[a > 0]) + sum(v[k:] ** 2) + reshape(t, [4, 6])[1::2]
y = t; y[at % 2, :, at] = m; y[:, at, 1] += b; y[1, k] = s; y[:, [0, 0], None] *= 2
y = zeros([2, 3, 4], float64); y[0, :, at] = m; y[:, k] = t[None, :, 0]; y[[1, 1], :, [0, 0]] = a
y = m; y[at[:, None], at] = m * m; y[m > 0] = s
y = stack([sin(row) * s for row in list(a)] + [v])
y = stack([sin(item) * s for item in tolist(v)])
t @ t[0].T + (m @ t)[..., :3] + (v @ t)[:, None, :3] + eye(3, dtype=float64) @ v
einsum("ijk,jl->lik", t, m) * einsum("ii", m)
solve(m + 4 * eye(3), t) + solve(m + 4 * eye(3), v)[:, None]
cholesky(m + m.T + 7 * eye(3)) + cholesky(t @ swapaxes(t, 1, 2) + eye(3))
y = complex(a, v); y = conj(y) * y[::-1] / complex(s, p) + sign(y); y = real(y) + 2 * imag(y) + abs(y) * angle(y)
y = complex(a, b); y = exp(y) + log(y) + sqrt(y) + y ** y[0] + y ** -2; y = y.real + 2 * y.imag
y = complex(a, b); y = sin(y) + cos(y) + tan(y) + tanh(y) + expm1(y) + log1p(y); y = y.real + 2 * y.imag
y = complex128(p); y = sqrt(-y - 0.5) * exp(y) + log(y) * sin(y) / y; y = y.real + y.imag
y = complex(m, v); y[at, k] += y[0]; y = cumprod(y, axis=1) @ sort(y) + prod(y, axis=0) * max(y); y = y.imag
y = complex(m, w); y = solve(y + 4 * eye(3), y.T) + cholesky(y @ conj(y).T + eye(3)); y = y.real + y.imag
y = fourier_kernel(t[..., :2], 3, "forward") * fourier_kernel(t[..., 2:], 3, "backward")
y = fourier_kernel(t, 4, "from real"); y = fourier_kernel(y * y, 4, "to real") + fourier_kernel(y, 5, "to real")[..., 1:]
fourier_kernel(m, 3, "from real")
FC(a, m, v) + FCTransposed(b, m, w) + MatMul(a, m, trans_b=1)
BatchMatMul(t, t, trans_a=1)
ReduceSum(t, axes=[1]) * ReduceMax(t, axes=[1]) + ReduceMin(t, axes=[0]) * ReduceMean(t, axes=[2])
TopK(a, k=2) * Scale(b[:, :2], scale=3.0) + Mod(a[:, 1:], divisor=2)
WeightedSum(a, v[:1], b, w[:1]) + Cast(a, to=13)
LayerNorm(t) + Dropout(t, is_test=1) + PRelu(t, v) + AffineChannel(t, v, w)
SpatialBN(image, v[:2], w[:2], a[:, 0], p[:, 0], is_test=1) + InstanceNorm(image, v[:2], w[:2])
LRN(image, size=3, alpha=0.5, beta=0.75) + ChannelShuffle(image, group=2)
NCHW2NHWC(image) * NHWC2NCHW(image)[0, 0, 0, 0]
LengthsSum(m, array([2, 1])) * SparseLengthsSum(m, at, array([1, 2]))
LSTMUnit(a[None], b[None], reshape(t, [1, 2, 12]), array([1, 0]), array([0]))
GRUUnit(a[None], reshape(t, [1, 2, 12])[..., :9], array([1, 0]), array([0]))
y, mean_loss = SoftmaxWithLoss(m, at); y = y * mean_loss + LabelCrossEntropy(p, at[:2])[0]
Conv(image, image[:, :, :2, :2], v[:2], kernel=2, stride=2, pad=1)
Conv(image, image[:, :1, :2, :2], kernel=2, dilation=2, group=2)
Conv(image, reshape(arange(8, dtype=float64), [1, 2, 2, 2]) / 8, kernel=2)
LeakyRelu(Conv(image, image[:, :, :2, :2], kernel=2))
ConvTranspose(image, image[:, :, :2, :2], v[:2], kernel=2, stride=2)
MaxPool(image, kernel=3, stride=2, pad=1) * AveragePool(image, kernel=3, stride=2, pad=1)
conv_input_gradient(image[..., 1:, 1:], image[..., :2, :2], [2, 2, 4, 4], kernels=(2, 2))
conv_weight_gradient(image, image[..., 1:, 1:], kernels=(2, 2))
max_pool_gradient(image, image[..., 1:, 1:], kernels=(2, 2)) * average_pool_gradient(image, image[..., 1:, :3], kernels=(2, 2))
max_pool_gather(image, image * s, kernels=(2, 2)) * sum_to(image, [2, 1, 1, 1])
y = stack(remove_item(remove_item(insert_item([v, w], 1, v * w), 0), 5))
y = sparse_add_at(empty_list([3], float64), 1, v); y = sparse_add(y, sparse_add_at(sparse_clear(y, 1), k, w)); y = sparse_item(y, 1, zeros_like(v))
y = empty_list([None], float64); y.append(v); y.append(w[1:]); y = join_list(y, v[:0], 0, False)
PadImage(image, pad=2, mode="edge") * ResizeNearest(image, height_scale=2.0, width_scale=2.0)
Reshape(a, shape=[3, 2]) * Squeeze(ExpandDims(b.T, dims=[0]), dims=[0]) + Expand(v[:2], array([3, 2]))
Tile(a, tiles=2, axis=1) * Concat(a, b) + Slice(m, starts=[1, 0], ends=[-1, 1])
y, other = Split(t, axis=2); y = y * other
Gather(m, at) * BatchGather(m, at) + ScatterAssign(m, at, m * s)
"#;

/// The operators that have no sample, by reason.
pub const WITHOUT_DERIVATIVE: &[(&str, &str)] = &[
    (
        "gives bools, integers or no tensor",
        "less less_equal greater greater_equal equal not_equal invert bitwise_and bitwise_or
        bitwise_xor left_shift right_shift isnan isinf isfinite any all argmax argmin nonzero
        searchsorted bool int int32 int64 long len shape ndim size result_type range
        int8 int16 uint8 uint16 uint32 uint64
        unroll slice item_sizes unassigned caffe2_joins
        EQ NE LT LE GT GE And Or Xor Not BitwiseAnd BitwiseOr BitwiseXor ArgMax ArgMin
        Shape Size Accuracy Print print",
    ),
    (
        "takes no float tensor's values",
        "zeros_like ones_like one_hot uniform normal randint permutation OneHot Range ConstantFill
        GivenTensorFill GivenTensorIntFill GivenTensorInt64Fill GivenTensorBoolFill
        GivenTensorDoubleFill UniformFill GaussianFill XavierFill",
    ),
    ("only arranges values", "enumerate zip reversed tuple leaves Module If While"),
    (
        "is a transform or a constant",
        "grad value_and_grad vjp jvp jacobian jacfwd jacrev hessian vmap checkpoint implicit inf nan pi",
    ),
    ("is among the exact cases, as differences cannot show it", "float float32 StopGradient"),
    ("has its rules in the library", "factor_kernel"),
    ("is a cast that rounds too much for differences", "float16 complex64"),
];

/// Of `z`, and of `q`, which is `[3, 4, 5]`, at `i` from -1 to 1.
pub const VIEWS: &[&str] = &[
    "q.T[i] + q.T[i, 1:, :2][0, 0]",
    "transpose(q, [1, 2, 0])[:, i]",
    "q[:, 1:][i, 1:] + q[:, :, ::-1][i][1:3]",
    "q[::-1, -9:, 9::-1][1:, i, ::-2]",
    "z.reshape(-1, 4)[i] + z.reshape(4, 4, 4)[i, -2] + z.reshape(8, 8)[i, i]",
    "z.reshape(8, 8)[1::2, i] + q.reshape(15, 4)[i]",
    "q.T.reshape(6, 10).T[i, None, 2:]",
    "q.T[at, :, i] + q[None, :, 1:][0, at, i, 1:]",
    "q.T[1:, at[:, None], at] + z[3:][at - i]",
    "broadcast_to(q[:, :1], [2, 3, 4, 5])[i, :, 1:]",
];

pub const HELPERS: &str = "
def halved(x) -> (y):
    y = x

adjoint halved(x) -> (y):
    dx = dy / 2

def scaled(x, by) -> (y):
    y = x * by

adjoint scaled(x, by) -> (y):
    dx, dby = dy, sum(dy)

def clipped(x) -> (y):
    y = x

adjoint clipped(x) -> (y):
    dx = clip(dy, -0.5, 0.5)

def shifted(x) -> (y):
    y = x

adjoint shifted(x) -> (y):
    for i in range(1, len(x)):
        dx[i - 1] += dy[i] * x[i]

def doubled(x) -> (y):
    y = 2 * x

adjoint doubled(x) -> (y):
    while max(abs(dx - 2 * dy)) > 1e-12:
        dx = dy + dx / 2

def dealt(x, first):
    hands = [[x[1]], [x[1]]]
    for i in range(2):
        hands[(first + i) % 2].append(x[1] + (first + i) % 2)
    return hands

def powers(x, n):
    ys = [x]
    for _ in range(n):
        ys.append(ys[-1] * x)
    return ys

def masked_image(w, x):
    return sum(where(x > 0, Conv(log(x)[None, None, None], w, kernel=1), 0))

def masked_later(x, n):
    for i in range(n):
        x = log(x) if i == 0 else where(x > 0, x, 0)
    return sum(x)

def unless(x, y):
    return sum(where(x[1] > 9, y, 0))

def branched(w, x):
    y = log(x)[None] @ w
    return sum(y) if x[1] > 9 else sum(w)

def overwritten(w, x):
    y = log(x)[:, None] @ w
    y[x <= 0] = w[0]
    return sum(y)

def image(x):
    return x[None, None, None]

def spoilt_filter(x, w):
    y = Conv(x, concatenate([w, w * nan]), kernel=1)
    return sum(where(isnan(y), 0, y * y))

def pooled(x):
    y = AveragePool(MaxPool(image(log(x)), kernel=1), kernel=1)
    return sum(where(x > 0, y, 0))

def one_system(a, b):
    y = solve(a, b)
    return sum(where(isnan(y), 0, y * y))

def curvature(f, x):
    return grad(lambda x: sum(grad(f)(x)))(x)

def masked(w, x):
    return sum(where(x[:, None] > 0, log(x)[:, None] @ w, 0))
";

/// With `x` as `[0, 2, -1]`.
pub const EXACT: &[&str] = &[
    "grad(lambda x: sum(where(x > 0, log(x), 0)))(x) is [0, 0.5, 0]",
    "grad(lambda x: sqrt(x)[1] ** 2)(x) is [0, 1, 0]",
    "grad(masked)(ones([1, 2], float64), x) / log(2.0) is [[1, 1]]",
    "grad(masked_image)(ones([1, 1, 1, 1], float64), x) / log(2.0) is [[[[1]]]]",
    "grad(masked_later)(x, int32(x[1])) is [0, 0.5, 0]",
    "diag(jacobian(grad(lambda x: sum(where(x > 0, log(sqrt(x)), 0))))(x)) is [0, -0.125, 0]",
    "grad(grad(lambda s: (exp(s) - 1)[None][0] ** 2))(x[0]) is 2",
    "grad(lambda x: sum(x ** 0 + x ** zeros_like(x * x[0]) + x ** (x * 0 > 1)))(x) is [0, 0, 0]",
    "grad(lambda x: sum(relu(x) + 2 * abs(x) + 8 * maximum(x, 0)))(x) is [6, 11, -2]",
    "grad(lambda x: max(x * [1, 0, 0] + [0, 0, -1]))(x) is [0.5, 0, 0]",
    "jacobian(grad(prod))(x) is [[0, -1, 2], [-1, 0, 0], [2, 0, 0]]",
    "jacobian(cumprod)(x) is [[1, 0, 0], [2, 0, 0], [-2, 0, 0]]",
    "jacobian(lambda u, s: (u * s, s), argnums=(0, 1))(x, x[1])[0][1] is [0, 2, -1]",
    "jacobian(lambda x: stack(powers(x[1], int32(x[1]))))(x)[:, 1] is [1, 4, 12]",
    "grad(lambda x: sum(float32(x) * float(x) + StopGradient(x)))(x) is [0, 4, -2]",
    "stack(grad(lambda ys: ys[1] * ys[1])(powers(x[1], int32(x[1])))) is [0, 8, 0]",
    "grad(lambda x: sum(vmap(halved)(x)))(x) is [0.5, 0.5, 0.5]",
    "grad(lambda s: sum(vmap(scaled, in_axes=(0, None))(x, s)))(x[1]) is 3",
    "grad(lambda x: (sum(x * x), x[1]), has_aux=True)(x)[1] is 2",
    "vmap(lambda s: s * x)(x[:0]).shape is [0, 3]",
    "vmap(lambda s: x if s > 0 else -x)(x[:0]).shape is [0, 3]",
    "vmap(lambda pair: pair[0] * pair[1], in_axes=((0, None),))((x, 2)) is [0, 4, -2]",
    "std(vmap(lambda s: uniform([]))(x)) > 0 is 1",
    "grad(lambda x: norm(x) + norm(x) ** 2 + std(x + 1))(0 * x) is [0, 0, 0]",
    "grad(lambda x: sum([norm(x, p) for p in (1, 2, 3, 0.5, 0, -1, inf, -inf)]))(0 * x) is [0, 0, 0]",
    "grad(lambda m: sum(norm(m, axis=1)))(x[:, None]) is [[0], [1], [-1]]",
    "grad(lambda m: sum(norm(m, 3, axis=0)))(x[None]) is [[0, 1, -1]]",
    "isnan(grad(norm)(x * nan)) is [1, 1, 1]",
    "curvature(norm, 0 * x) is [0, 0, 0]",
    "grad(lambda a: 2 * cholesky(a)[1, 0])(eye(2) + x[0]) is [[0, 1], [1, 0]]",
    "grad(lambda a: unless(x, cholesky(a)))(diag(1 / abs(x))) is zeros([3, 3])",
    "grad(lambda b: unless(x, solve(diag(log(x)), b)))(x) is [0, 0, 0]",
    "grad(lambda a: unless(x, solve(a, log(x))))(diag(x + 2)) is zeros([3, 3])",
    "grad(one_system)(x[None, 1:2], sqrt(x[None] + 0.5)) is [[-0.75]]",
    "grad(one_system, 1)(sqrt(x[1:, None, None] * 2), ones([2, 1, 1], float64)) is [[[0.5]], [[0]]]",
    "curvature(lambda a: one_system(a, sqrt(x[None] + 0.5)), x[None, 1:2]) is [[1.125]]",
    "grad(spoilt_filter)(image(x), image(x[1:2])) is [[[[0, 16, -8]]]]",
    "curvature(lambda y: spoilt_filter(y, image(x[1:2])), image(x)) is [[[[8, 8, 8]]]]",
    "grad(pooled)(x) is [0, 0.5, 0]",
    "grad(lambda w: sum(grad(masked, 1)(w, x)))(ones([1, 2], float64)) is [[0.5, 0.5]]",
    "grad(lambda w: sum(grad(masked_image, 1)(w, x)))(image(x[1:2])) is [[[[0.5]]]]",
    "grad(lambda w: sum((log(x)[:, None] @ w)[x > 0]))(x[None, :1]) / log(2.0) is [[1]]",
    "(grad(overwritten)(x[None, :1], x) - 2) / log(2.0) is [[1]]",
    "grad(branched)(ones([3, 1], float64), x) is [[1], [1], [1]]",
    "vmap(grad(Softplus))(x / 0)[1:] is [1, 0]",
    "jvp(halved)(x, x) is [0, 1, -0.5]",
    "jvp(scaled, argnums=(0, 1))(x, x[1], x, 3) is [3, 5, 2]",
    "jacfwd(shifted)(x) is [[0, 0, 0], [2, 0, 0], [0, -1, 0]]",
    "jvp(clipped)(x, 4 * x) is [0, 4, -2]",
    "jvp(doubled)(x, x) is [0, 4, -2]",
    "diag(jacobian(lambda x: 4 * clipped(x))(x)) is [0.5, 0.5, 0.5]",
    "jvp(multiply, argnums=(0, 1))(x, x, 1, 0) is [0, 2, -1]",
    "jvp(lambda s: (s, 2.0))(x[1], 3)[1] is 0",
    "jacfwd(lambda x: sqrt(x[:2] * 2))(x)[1] is [0, 0.5, 0]",
    "stack(jvp(lambda s: powers(s, int32(x[1])))(x[1], 1)) is [1, 4, 12]",
    "jvp(lambda ys: ys[1] * ys[2])(powers(x[1], int32(x[1])), powers(x[2], int32(x[1]))) is 4",
    "jvp(lambda h: h[0][1] * h[1][1])(dealt(x, int32(x[0])), dealt(x, -int32(x[2]))) is 12",
    "vmap(jvp(square))(x, x) is [0, 8, 2]",
    "jvp(vmap(halved))(x, x) is [0, 1, -0.5]",
    "diag(hessian(lambda x: sum(where(x > 0, log(sqrt(x)), 0)))(x)) is [0, -0.125, 0]",
    "grad(lambda w: checkpoint(masked)(w, x))(ones([1, 2], float64)) / log(2.0) is [[1, 1]]",
    "grad(grad(implicit(sqrt, lambda r, a: r * r - a)))(x[1] + 2) is -0.03125",
    "vmap(jvp(implicit(lambda a: round(sqrt(a)), lambda r, a: r * r - a)))(x[1:] ** 2, x[1:]) is [0.5, -0.5]",
];

/// Functions of a float32 `x`, with a place and the slope there, which a careless rule rounds away.
pub const TAILS: &[(&str, f32, f64)] = &[
    ("sigmoid(x)", 20.0, 2.061153614e-9),
    ("sigmoid(x)", -20.0, 2.061153614e-9),
    ("grad(sigmoid)(x)", 20.0, -2.061153605e-9),
    ("log(sigmoid(x))", 20.0, 2.061153618e-9),
    ("tanh(x)", 10.0, 8.244614456e-9),
    ("tanh(x)", -10.0, 8.244614456e-9),
    ("tanh(x)", f32::INFINITY, 0.0),
    ("grad(tanh)(x)", 10.0, -1.648922884e-8),
    ("grad(tanh)(x)", 1e-6, -2e-6),
    ("Softplus(x)", -20.0, 2.061153618e-9),
    ("grad(Softplus)(x)", 20.0, 2.061153614e-9),
    ("grad(Softplus)(x)", 0.0, 0.25),
    ("softmax(stack([x, 0.0]))[0]", 20.0, 2.061153614e-9),
    ("log_softmax(stack([0.0, x]))[1]", 20.0, 2.061153618e-9),
    ("expm1(x)", -20.0, 2.061153622e-9),
    ("erf(x)", 5.0, 1.567086653e-11),
    ("atan2(x, 1e-25)", 1e-25, 5e24),
    ("atan2(1e25, x)", 1e25, -5e-26),
];

pub const ERRORS: &[(&str, &str)] = &[
    ("grad(sin)(x)", "float64[3]"),
    ("grad(sin)(3)", "with respect to an integer"),
    ("vjp(sin)(x, x[:2])", "incoming gradient"),
    ("jacobian(argmax)(x)", "float results"),
    ("jvp(sin)(x, x[:2])", "a tangent does not fit"),
    ("jvp(halved)(x)", "then 1 tangent"),
    ("jvp(argmax)(x, x)", "float results"),
    ("implicit(sin, lambda r, a: r > a)(x)", "real floats"),
    ("vmap(add)(x, x[:2])", "3 and of 2"),
    ("vmap(sin)(x[0])", "cannot map over"),
    ("vmap(sin, in_axes=1)(x)", "axis 1 is out of range"),
];
