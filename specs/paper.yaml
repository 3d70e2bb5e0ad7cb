# All of the paper's Tables 1 to 8 under its schedule: 24 configurations, two data sets and five seeds.
# Friedrich, Steinmann and Kersting, "One Explanation Does Not Fit XIL". `published` holds its means.
data: {name: decoy_mnist}
model: {name: conv_net}
train: {max_epochs: 50, batch_size: 256, lr: 1e-3, feedback_batch_size: all, device: auto}
evaluate: {wr: [input_gradient, grad_cam, integrated_gradients, lime], rows: 10000}
seeds: [0, 1, 2, 3, 4]

notes:
  - Each term is a mean over rows. The authors' code sums rrr, rrr_g and rbr over a batch, so their λ are converted.
  - A term has the same λ alone and in a combination. Months after the paper, the authors' code began to rescale each, as `rescale` does.
  - The authors' scripts disagree on the λ of hint. Ours is the best of 1, 3, 10 and 30 on held-out training rows.
  - rrr_g averages the mask down to the map's size. The authors' bilinear sampling can miss a thin mask.
  - ce draws its noise afresh in each step. The authors' code adds one fixed copy of each row to the data.
  - cdep follows the operations of any module. The authors' code walks the layers of two known networks.
  - Every model trains for all its epochs. The authors' code stops early on the test loss.
  - Table 3 of the paper has no accuracy for RRR-G + RBR.

tables:
  Table 1:
    measures: [train_accuracy, test_accuracy, wr_*]
    runs: [mnist/vanilla, mnist/rrr, mnist/rrr_g, mnist/rbr]
  Table 2:
    measures: [wr_*]
    runs: [mnist/rrr+rrr_g, mnist/rrr+rbr, mnist/rrr_g+rbr, mnist/rrr+rrr_g+rbr]
  Table 3:
    measures: [train_accuracy, test_accuracy, reliance]
    runs: [mnist/*, fashion/*]
  Table 4:
    measures: [wr_*]
    runs: [mnist/vanilla, mnist/rrr, mnist/rrr_g, mnist/rbr, mnist/cdep, mnist/hint, mnist/ce, fashion/vanilla,
      fashion/rrr, fashion/rrr_g, fashion/rbr, fashion/cdep, fashion/hint, fashion/ce]
  Table 5:
    measures: [wr_*]
    runs: [fashion/rrr+rrr_g, fashion/rrr+rbr, fashion/rrr_g+rbr, fashion/rrr+rrr_g+rbr]
  Table 6:
    measures: [wr_*]
    runs: [mnist/rrr+cdep, mnist/rbr+cdep, mnist/rrr_g+cdep, fashion/rrr+cdep, fashion/rbr+cdep, fashion/rrr_g+cdep]
  Table 7:
    measures: [wr_*]
    runs: [mnist/rrr_g+hint, mnist/cdep+hint, mnist/rrr+hint, mnist/rbr+hint, fashion/rrr_g+hint, fashion/cdep+hint,
      fashion/rrr+hint, fashion/rbr+hint]
  Table 8:
    measures: [wr_*]
    runs: [mnist/rrr+ce, mnist/rbr+ce, mnist/rrr_g+ce, mnist/cdep+ce, mnist/hint+ce, fashion/rrr+ce, fashion/rbr+ce,
      fashion/rrr_g+ce, fashion/cdep+ce, fashion/hint+ce]

runs:
  mnist/vanilla:
    xil: []
    published: {train_accuracy: 0.999, test_accuracy: 0.789,
      wr_input_gradient: 0.231, wr_grad_cam: 0.387, wr_integrated_gradients: 0.413, wr_lime: 0.598}
  mnist/no_decoy:
    data: {decoy: false}
    xil: []
    published: {train_accuracy: 0.998, test_accuracy: 0.988}
  mnist/rrr:
    xil: [&mnist_rrr [rrr, 2560]]
    published: {train_accuracy: 0.999, test_accuracy: 0.988,
      wr_input_gradient: 0.000, wr_grad_cam: 0.133, wr_integrated_gradients: 0.000, wr_lime: 0.321}
  mnist/rrr_g:
    xil: [&mnist_rrr_g [rrr_g, 256]]
    published: {train_accuracy: 0.997, test_accuracy: 0.974,
      wr_input_gradient: 0.119, wr_grad_cam: 0.015, wr_integrated_gradients: 0.210, wr_lime: 0.333}
  mnist/rbr:
    xil: [&mnist_rbr [rbr, 391]]
    published: {train_accuracy: 1.000, test_accuracy: 0.991,
      wr_input_gradient: 0.020, wr_grad_cam: 0.152, wr_integrated_gradients: 0.178, wr_lime: 0.377}
  mnist/cdep:
    xil: [&mnist_cdep [cdep, 1e6]]
    published: {train_accuracy: 0.993, test_accuracy: 0.971,
      wr_input_gradient: 0.150, wr_grad_cam: 0.278, wr_integrated_gradients: 0.068, wr_lime: 0.379}
  mnist/hint:
    xil: [&mnist_hint [hint, 10]]
    published: {train_accuracy: 0.976, test_accuracy: 0.966,
      wr_input_gradient: 0.219, wr_grad_cam: 0.468, wr_integrated_gradients: 0.403, wr_lime: 0.538}
  mnist/ce:
    xil: [&ce {name: ce, refill: noise, lam: 1}]
    published: {train_accuracy: 0.999, test_accuracy: 0.989,
      wr_input_gradient: 0.073, wr_grad_cam: 0.147, wr_integrated_gradients: 0.190, wr_lime: 0.369}
  mnist/rrr+rrr_g+rbr:
    xil: [*mnist_rrr, *mnist_rrr_g, *mnist_rbr]
    published: {train_accuracy: 0.988, test_accuracy: 0.983,
      wr_input_gradient: 0.000, wr_grad_cam: 0.035, wr_integrated_gradients: 0.000, wr_lime: 0.279}
  mnist/rrr+rrr_g:
    xil: [*mnist_rrr, *mnist_rrr_g]
    published: {train_accuracy: 0.992, test_accuracy: 0.981,
      wr_input_gradient: 0.000, wr_grad_cam: 0.031, wr_integrated_gradients: 0.022, wr_lime: 0.296}
  mnist/rrr+rbr:
    xil: [*mnist_rrr, *mnist_rbr]
    published: {train_accuracy: 0.999, test_accuracy: 0.989,
      wr_input_gradient: 0.000, wr_grad_cam: 0.118, wr_integrated_gradients: 0.000, wr_lime: 0.310}
  mnist/rrr_g+rbr:
    xil: [*mnist_rrr_g, *mnist_rbr]
    published: {wr_input_gradient: 0.010, wr_grad_cam: 0.023, wr_integrated_gradients: 0.135, wr_lime: 0.331}
  mnist/rrr+cdep:
    xil: [*mnist_rrr, *mnist_cdep]
    published: {train_accuracy: 0.993, test_accuracy: 0.985,
      wr_input_gradient: 0.000, wr_grad_cam: 0.185, wr_integrated_gradients: 0.002, wr_lime: 0.292}
  mnist/rbr+cdep:
    xil: [*mnist_rbr, *mnist_cdep]
    published: {train_accuracy: 0.992, test_accuracy: 0.986,
      wr_input_gradient: 0.021, wr_grad_cam: 0.196, wr_integrated_gradients: 0.065, wr_lime: 0.308}
  mnist/rrr_g+cdep:
    xil: [*mnist_rrr_g, *mnist_cdep]
    published: {train_accuracy: 0.980, test_accuracy: 0.966,
      wr_input_gradient: 0.049, wr_grad_cam: 0.021, wr_integrated_gradients: 0.110, wr_lime: 0.331}
  mnist/rrr_g+hint:
    xil: [*mnist_rrr_g, *mnist_hint]
    published: {train_accuracy: 0.932, test_accuracy: 0.946,
      wr_input_gradient: 0.010, wr_grad_cam: 0.030, wr_integrated_gradients: 0.085, wr_lime: 0.301}
  mnist/cdep+hint:
    xil: [*mnist_cdep, *mnist_hint]
    published: {train_accuracy: 0.977, test_accuracy: 0.974,
      wr_input_gradient: 0.003, wr_grad_cam: 0.032, wr_integrated_gradients: 0.056, wr_lime: 0.310}
  mnist/rrr+hint:
    xil: [*mnist_rrr, *mnist_hint]
    published: {train_accuracy: 0.934, test_accuracy: 0.944,
      wr_input_gradient: 0.000, wr_grad_cam: 0.053, wr_integrated_gradients: 0.014, wr_lime: 0.274}
  mnist/rbr+hint:
    xil: [*mnist_rbr, *mnist_hint]
    published: {train_accuracy: 0.950, test_accuracy: 0.954,
      wr_input_gradient: 0.008, wr_grad_cam: 0.039, wr_integrated_gradients: 0.085, wr_lime: 0.273}
  mnist/rrr+ce:
    xil: [*mnist_rrr, *ce]
    published: {train_accuracy: 0.999, test_accuracy: 0.988,
      wr_input_gradient: 0.000, wr_grad_cam: 0.117, wr_integrated_gradients: 0.000, wr_lime: 0.296}
  mnist/rbr+ce:
    xil: [*mnist_rbr, *ce]
    published: {train_accuracy: 1.000, test_accuracy: 0.991,
      wr_input_gradient: 0.035, wr_grad_cam: 0.148, wr_integrated_gradients: 0.091, wr_lime: 0.299}
  mnist/rrr_g+ce:
    xil: [*mnist_rrr_g, *ce]
    published: {train_accuracy: 0.977, test_accuracy: 0.967,
      wr_input_gradient: 0.032, wr_grad_cam: 0.032, wr_integrated_gradients: 0.169, wr_lime: 0.302}
  mnist/cdep+ce:
    xil: [*mnist_cdep, *ce]
    published: {train_accuracy: 0.997, test_accuracy: 0.984,
      wr_input_gradient: 0.066, wr_grad_cam: 0.018, wr_integrated_gradients: 0.102, wr_lime: 0.312}
  mnist/hint+ce:
    xil: [*mnist_hint, *ce]
    published: {train_accuracy: 0.984, test_accuracy: 0.974,
      wr_input_gradient: 0.009, wr_grad_cam: 0.058, wr_integrated_gradients: 0.148, wr_lime: 0.273}
  fashion/vanilla:
    data: {name: decoy_fashion_mnist}
    xil: []
    published: {train_accuracy: 0.995, test_accuracy: 0.583,
      wr_input_gradient: 0.250, wr_grad_cam: 0.348, wr_integrated_gradients: 0.389, wr_lime: 0.576}
  fashion/no_decoy:
    data: {name: decoy_fashion_mnist, decoy: false}
    xil: []
    published: {train_accuracy: 0.987, test_accuracy: 0.891}
  fashion/rrr:
    data: {name: decoy_fashion_mnist}
    xil: [&fashion_rrr [rrr, 2560]]
    published: {train_accuracy: 0.987, test_accuracy: 0.894,
      wr_input_gradient: 0.000, wr_grad_cam: 0.242, wr_integrated_gradients: 0.000, wr_lime: 0.274}
  fashion/rrr_g:
    data: {name: decoy_fashion_mnist}
    xil: [&fashion_rrr_g [rrr_g, 2560]]
    published: {train_accuracy: 0.902, test_accuracy: 0.786,
      wr_input_gradient: 0.021, wr_grad_cam: 0.046, wr_integrated_gradients: 0.288, wr_lime: 0.381}
  fashion/rbr:
    data: {name: decoy_fashion_mnist}
    xil: [&fashion_rbr [rbr, 3906]]
    published: {train_accuracy: 0.966, test_accuracy: 0.876,
      wr_input_gradient: 0.060, wr_grad_cam: 0.160, wr_integrated_gradients: 0.196, wr_lime: 0.349}
  fashion/cdep:
    data: {name: decoy_fashion_mnist}
    xil: [&fashion_cdep [cdep, 2e6]]
    published: {train_accuracy: 0.898, test_accuracy: 0.767,
      wr_input_gradient: 0.159, wr_grad_cam: 0.391, wr_integrated_gradients: 0.125, wr_lime: 0.402}
  fashion/hint:
    data: {name: decoy_fashion_mnist}
    xil: [&fashion_hint [hint, 30]]
    published: {train_accuracy: 0.990, test_accuracy: 0.582,
      wr_input_gradient: 0.294, wr_grad_cam: 0.278, wr_integrated_gradients: 0.383, wr_lime: 0.514}
  fashion/ce:
    data: {name: decoy_fashion_mnist}
    xil: [*ce]
    published: {train_accuracy: 0.991, test_accuracy: 0.877,
      wr_input_gradient: 0.081, wr_grad_cam: 0.244, wr_integrated_gradients: 0.208, wr_lime: 0.311}
  fashion/rrr+rrr_g+rbr:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr, *fashion_rrr_g, *fashion_rbr]
    published: {train_accuracy: 0.920, test_accuracy: 0.884,
      wr_input_gradient: 0.000, wr_grad_cam: 0.023, wr_integrated_gradients: 0.000, wr_lime: 0.256}
  fashion/rrr+rrr_g:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr, *fashion_rrr_g]
    published: {train_accuracy: 0.917, test_accuracy: 0.869,
      wr_input_gradient: 0.000, wr_grad_cam: 0.027, wr_integrated_gradients: 0.000, wr_lime: 0.277}
  fashion/rrr+rbr:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr, *fashion_rbr]
    published: {train_accuracy: 0.985, test_accuracy: 0.895,
      wr_input_gradient: 0.000, wr_grad_cam: 0.212, wr_integrated_gradients: 0.000, wr_lime: 0.271}
  fashion/rrr_g+rbr:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr_g, *fashion_rbr]
    published: {wr_input_gradient: 0.009, wr_grad_cam: 0.025, wr_integrated_gradients: 0.162, wr_lime: 0.309}
  fashion/rrr+cdep:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr, *fashion_cdep]
    published: {train_accuracy: 0.982, test_accuracy: 0.884,
      wr_input_gradient: 0.003, wr_grad_cam: 0.254, wr_integrated_gradients: 0.011, wr_lime: 0.288}
  fashion/rbr+cdep:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rbr, *fashion_cdep]
    published: {train_accuracy: 0.870, test_accuracy: 0.870,
      wr_input_gradient: 0.019, wr_grad_cam: 0.354, wr_integrated_gradients: 0.029, wr_lime: 0.263}
  fashion/rrr_g+cdep:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr_g, *fashion_cdep]
    published: {train_accuracy: 0.863, test_accuracy: 0.812,
      wr_input_gradient: 0.075, wr_grad_cam: 0.033, wr_integrated_gradients: 0.060, wr_lime: 0.313}
  fashion/rrr_g+hint:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr_g, *fashion_hint]
    published: {train_accuracy: 0.896, test_accuracy: 0.773,
      wr_input_gradient: 0.052, wr_grad_cam: 0.020, wr_integrated_gradients: 0.265, wr_lime: 0.385}
  fashion/cdep+hint:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_cdep, *fashion_hint]
    published: {train_accuracy: 0.898, test_accuracy: 0.759,
      wr_input_gradient: 0.154, wr_grad_cam: 0.128, wr_integrated_gradients: 0.143, wr_lime: 0.383}
  fashion/rrr+hint:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr, *fashion_hint]
    published: {train_accuracy: 0.934, test_accuracy: 0.894,
      wr_input_gradient: 0.000, wr_grad_cam: 0.036, wr_integrated_gradients: 0.003, wr_lime: 0.226}
  fashion/rbr+hint:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rbr, *fashion_hint]
    published: {train_accuracy: 0.945, test_accuracy: 0.849,
      wr_input_gradient: 0.012, wr_grad_cam: 0.042, wr_integrated_gradients: 0.166, wr_lime: 0.304}
  fashion/rrr+ce:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr, *ce]
    published: {train_accuracy: 0.992, test_accuracy: 0.893,
      wr_input_gradient: 0.000, wr_grad_cam: 0.219, wr_integrated_gradients: 0.001, wr_lime: 0.286}
  fashion/rbr+ce:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rbr, *ce]
    published: {train_accuracy: 0.940, test_accuracy: 0.852,
      wr_input_gradient: 0.059, wr_grad_cam: 0.248, wr_integrated_gradients: 0.213, wr_lime: 0.317}
  fashion/rrr_g+ce:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_rrr_g, *ce]
    published: {train_accuracy: 0.946, test_accuracy: 0.864,
      wr_input_gradient: 0.010, wr_grad_cam: 0.044, wr_integrated_gradients: 0.276, wr_lime: 0.328}
  fashion/cdep+ce:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_cdep, *ce]
    published: {train_accuracy: 0.941, test_accuracy: 0.861,
      wr_input_gradient: 0.059, wr_grad_cam: 0.202, wr_integrated_gradients: 0.187, wr_lime: 0.320}
  fashion/hint+ce:
    data: {name: decoy_fashion_mnist}
    xil: [*fashion_hint, *ce]
    published: {train_accuracy: 0.930, test_accuracy: 0.873,
      wr_input_gradient: 0.001, wr_grad_cam: 0.075, wr_integrated_gradients: 0.229, wr_lime: 0.281}
